import sqlite3
from contextlib import closing
from pathlib import Path

with closing(sqlite3.connect("photos.db")) as database, database:
    database.execute("CREATE TABLE photos (id INTEGER PRIMARY KEY, label TEXT, file BLOB)")
    for label, file in zip(["cat", "dog"] * 6, Path("photos/train").rglob("*.jpg"), strict=True):
        database.execute("INSERT INTO photos VALUES (NULL, ?, ?)", [label, file.read_bytes()])
