#!/usr/bin/env bash
# Usage: ./install.sh [EXTRAS [COMMAND...]]
# Installs loaderbench[EXTRAS] and FFCV into .venv unless that is done already, then runs COMMAND there.
# docs/benchmark.md describes LOADERBENCH_ENV, LOADERBENCH_NATIVE and LOADERBENCH_REQUIRE_FFCV.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
prefix=${LOADERBENCH_ENV:-$root/.venv}
[[ $prefix == /* ]] || prefix=$PWD/$prefix
extras=${1:-bench}
python=${PYTHON:-python3}
conda=$(type -P micromamba || type -P mamba || type -P conda || true)
debian_packages=(g++ pkg-config libopencv-dev libturbojpeg0-dev libgl1)

say() { echo "install.sh: $*" >&2; }
python_will_do() { "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }
has_libraries() { "$@" pkg-config --exists opencv4 libturbojpeg 2>/dev/null; }
inside() (
    export PATH=$prefix/bin:$PATH PIP_ROOT_USER_ACTION=ignore
    [[ ! -d $prefix/conda-meta ]] || export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
    exec "$@"
)

choose_native() {
    if [[ -d $prefix/conda-meta ]]; then echo conda
    elif [[ -e $prefix/bin/python ]]; then echo system
    elif python_will_do && { has_libraries || { [[ $EUID == 0 ]] && type -P apt-get >/dev/null; }; }; then echo system
    elif [[ $conda ]]; then echo conda
    else echo system
    fi
}

install_system_libraries() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    type -P apt-get >/dev/null || return 1
    if [[ $EUID != 0 ]]; then
        [[ -t 0 ]] && type -P sudo >/dev/null || return 1
        read -r -p "FFCV needs ${debian_packages[*]}. Install them with sudo? [y/N] " answer
        [[ $answer == [yY]* ]] || return 1
        as_root=(sudo "${as_root[@]}")
    fi
    say "installing ${debian_packages[*]}"
    "${as_root[@]}" apt-get update -qq &&
        "${as_root[@]}" apt-get install -qq --no-install-recommends "${debian_packages[@]}" >/dev/null
}

create_environment() {
    say "creating $prefix"
    if [[ $native == conda ]]; then
        [[ $conda ]] || { say "LOADERBENCH_NATIVE=conda needs micromamba, mamba or conda on PATH."; exit 1; }
        "$conda" env create --yes --quiet --prefix "$prefix" --file "$root/environment.yml"
    elif python_will_do; then
        "$python" -m venv "$prefix"
    else
        say "$python is not Python 3.11 or newer with venv. Set PYTHON to one that is, or install micromamba."
        exit 1
    fi
}

install_ffcv() {
    [[ $native != none ]] || return 1
    has_libraries inside || { [[ $native == system ]] && install_system_libraries; } || return 1
    say "building FFCV"
    # pip's cache could hold a build that links to another environment's libraries.
    inside python -m pip install --quiet --no-cache-dir --editable "${root}[ffcv]" && inside python -c 'import ffcv'
}

native=${LOADERBENCH_NATIVE:-$(choose_native)}
[[ $native =~ ^(system|conda|none)$ ]] || { say "LOADERBENCH_NATIVE must be system, conda or none."; exit 2; }
[[ -e $prefix/bin/python ]] || create_environment

installed=$prefix/loaderbench-installed
wanted="$root $extras $(cksum <"$root/pyproject.toml")"
if ! grep -qsxF "$wanted" "$installed"; then
    say "installing loaderbench[$extras]; PyTorch is large, so this takes some minutes"
    inside python -m pip install --quiet --editable "${root}[$extras]"
    echo "$wanted" >>"$installed"
fi

if ! grep -qsx ffcv "$installed"; then
    if install_ffcv; then
        echo ffcv >>"$installed"
    else
        say "FFCV is not installed. It needs ${debian_packages[*]}, or conda: see docs/benchmark.md."
        [[ -z ${LOADERBENCH_REQUIRE_FFCV:-} ]] || exit 1
        say "going on without FFCV"
    fi
fi

(($# < 2)) || inside "${@:2}"
