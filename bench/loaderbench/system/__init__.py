"""What the loader needs of the machine and the process: cores, memory, signals, files and clocks."""
