#!/usr/bin/env bash
# Usage: run.sh LOGS [tests] [sanitizer] [benchmark]
#
# Checks emberjit on this machine's GPU in under ten minutes, and writes its logs to the folder LOGS.
# It runs the parts that are named, or all three, and fails unless each of them passes.
#
#   PYTHON          a Python 3.12 (default: python3)
#   PYTEST_ADDOPTS  more options for pytest, such as `-k reductions`
#   BENCHMARK_ARGS  more options for `python -m benchmarks --gpu`, such as `--rows launch`
#   LIMIT_S         the seconds that each part may take, in place of its own limit
set -uo pipefail

declare -A LIMITS_S=([machine]=20 [tests]=210 [sanitizer]=80 [benchmark]=220)
SANITIZED_TESTS=160

usage() { sed -n '2,/^set /s/^# \?//p' "$0" >&2 && exit 2; }
(($#)) && [[ $1 != -* ]] || usage
parts=("${@:2}")
((${#parts[@]})) || parts=(tests sanitizer benchmark)
for part in "${parts[@]}"; do [[ -v LIMITS_S[$part] ]] || usage; done

python=${PYTHON:-python3}
"$python" -c 'import sys; sys.exit(sys.version_info[:2] != (3, 12))' ||
    { echo "This pack needs Python 3.12, and $python is not that. Set PYTHON." >&2 && exit 2; }
python=$("$python" -c 'import sys; print(sys.executable)')
mkdir -p "$1" && logs=$(realpath "$1") || exit 2
pack=$(realpath "$(dirname "$0")")
work=$(mktemp -d) || exit 2
trap 'rm -rf "$work"' EXIT
cd "$work" || exit 2

unpack() { tar --extract --no-same-owner --file "$pack/$1.tar.xz" || exit 2; }
unpack emberjit
unpack spare
# The spare NumPy and pytest come last, as the machine's PyTorch, CuPy and Numba expect its own.
own=$("$python" -c 'import sys; print(*filter(None, sys.path), sep=":")')
export PYTHONPATH=$work/site:$own:$work/spare PATH=$work/site/bin:$PATH
export PYTHONUNBUFFERED=1 EMBERJIT_CACHE_DIR=$work/cache

pytest=("$python" -m pytest --arch=cuda -q -rfE --tb=short -o faulthandler_timeout=60
    -o faulthandler_exit_on_timeout=true --max-worker-restart=100)

# Runs a command until the part's deadline. One interrupt lets pytest list the failures so far. The
# outer timeout leads a process group, which is then killed, so that nothing stays on the device.
limited() {
    local left_s=$((deadline > SECONDS ? deadline - SECONDS : 1)) group status
    timeout --signal=KILL $((left_s + 8)) timeout --foreground --signal=INT $left_s "$@" &
    group=$!
    trap 'kill -KILL -- -$group; exit 130' INT TERM
    wait $group
    status=$?
    kill -KILL -- -$group 2>/dev/null
    return $status
}

machine() {
    limited nvidia-smi
    limited nvcc --version
    limited "$python" -m benchmarks.hardware
}

tests() { limited "${pytest[@]}" -n "$(nproc)" --durations=10 tests/python; }

# An even sample of the tests. Some make driver calls fail on purpose, which is no memory error.
sanitizer() {
    command -v compute-sanitizer || { echo "compute-sanitizer is not installed" && return 127; }
    limited "${pytest[@]}" --collect-only tests/python | grep '^tests/.*::' >all.txt || return
    awk -v step=$(($(wc -l <all.txt) / SANITIZED_TESTS + 1)) 'NR % step == 0' all.txt >sample.txt
    limited compute-sanitizer --tool memcheck --target-processes all --report-api-errors no \
        --error-exitcode 1 --print-limit 20 "${pytest[@]}" -n "$((($(nproc) + 1) / 2))" @sample.txt
}

benchmark() {
    [[ -e $pack/quadrants.tar.xz ]] && unpack quadrants
    # Quadrants opens the driver as libcuda.so, a name that may be absent or the toolkit's stub.
    ln -s "$("$python" -c 'import ctypes; ctypes.CDLL("libcuda.so.1")
print(next(x.split()[-1] for x in open("/proc/self/maps") if "/libcuda.so" in x))')" site/libcuda.so
    export PYTHONPATH=$work/quadrants:$PYTHONPATH
    export LD_LIBRARY_PATH=$work/site${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    # shellcheck disable=SC2086
    limited "$python" -m benchmarks --gpu --output "$logs" ${BENCHMARK_ARGS:-}
}

: >"$logs/summary.txt"
result=0
for part in machine "${parts[@]}"; do
    start=$SECONDS deadline=$((SECONDS + ${LIMIT_S:-${LIMITS_S[$part]}}))
    echo "Running $part"
    ("$part") >"$logs/$part.log" 2>&1
    status=$?
    case $status in
    0) verdict=passed ;;
    124 | 137) verdict="RAN OUT OF TIME" result=1 ;;
    *) verdict="FAILED with status $status" result=1 ;;
    esac
    last_line=$(grep . "$logs/$part.log" | tail -n 1)
    echo "$part: $verdict in $((SECONDS - start)) s; $last_line" >>"$logs/summary.txt"
    [[ $part == machine && $status != 0 ]] && break
done

[[ ${parts[*]} == *tests* ]] && grep -sE -m 20 '^(FAILED|ERROR) ' "$logs/tests.log" | cut -c 1-200
[[ ${parts[*]} == *benchmark* && -e $logs/report.md ]] && tr -s ' -' <"$logs/report.md"
echo
cat "$logs/summary.txt"
exit $result
