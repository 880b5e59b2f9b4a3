#!/usr/bin/env bash
# rank.sh FOLDER LIBRARY PROGRAM...
sr_folder=$1 sr_library=$2
shift 2

# LD_PRELOAD cannot hold a path with a space, but the search path can.
if [[ $sr_library == *' '* ]]; then
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${sr_library%/*}
    sr_library=${sr_library##*/}
fi
# The study's own libraries stay first, as a sanitizer's must.
export LD_PRELOAD=${LD_PRELOAD:+$LD_PRELOAD:}$sr_library SCALERUN_EFFICIENCY_FILE=$sr_folder/rank-$SCALERUN_RANK.$SCALERUN_NODE.times
exec "$@"
