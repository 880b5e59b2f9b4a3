# shellcheck shell=bash
# Leads the process group of a plugin's parser. A line on its input says that the parser ended by itself.
# If the input ends without one, it also ends the processes that have $1 in their environment.
if ! read -r _; then
    # shellcheck disable=SC2013
    for file in $(grep -lsF -e "$1" /proc/[0-9]*/environ); do file=${file#/proc/}; kill -KILL "${file%/*}"; done
fi
kill -KILL 0
