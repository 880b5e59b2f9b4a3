# shellcheck shell=bash disable=SC2016
# Names the sampled addresses with binutils once the clock has stopped, while the program is still there.
# perf alone knows only symbols, which hide inlined functions and call OpenMP regions by the compiler's names.

perf_record_hex='function hex(text, number, at) {
    sub(/^0x/, "", text)
    for (at = 1; at <= length(text); at++) number = 16 * number + index("0123456789abcdef", substr(text, at, 1)) - 1
    return number + 0
}'

# perf_record_samples PERF DATA: prints MODULE, SYMBOL, OFFSET, the address's last three digits, THREAD and PERIOD.
# DATA.span gets the seconds from the program's start to its exit, which leave out perf's own.
perf_record_samples() {
    "$1" script -i "$2" -G --no-demangle --show-task-events -F tid,time,period,ip,sym,symoff,dso | data=$2 awk '
        $3 ~ /^PERF_RECORD_/ { if (!began) began = $2 + 0; if ($3 ~ /EXIT/) ended = $2 + 0; next }
        match($0, / \(.*\)$/) {
            module = substr($0, RSTART + 2, RLENGTH - 3); symbol = $5; offset = "-"
            if (match(symbol, /\+0x[0-9a-f]+$/)) { offset = substr(symbol, RSTART + 1); symbol = substr(symbol, 1, RSTART - 1) }
            if (module !~ /^\// || offset == "-") { offset = "-"; $4 = "---" }
            periods[module "\t" symbol "\t" offset "\t" substr($4, length($4) - 2) "\t" $1] += $3
        }
        END {
            for (key in periods) printf "%s %s\t%.0f\n", key, ENVIRON["data"], periods[key]
            printf "span\t%.6f\n", (began && ended ? ended - began : 0) >(ENVIRON["data"] ".span")
        }'
}

# perf_record_locate MODULE SAMPLES: prints "at ADDRESS START SYMBOL OFFSET DIGITS" for each place that was sampled.
# Static functions may share a name. A module is loaded at the start of a page, so the last digits tell them apart.
perf_record_locate() {
    { nm --defined-only -- "$1" || :; nm --defined-only --dynamic -- "$1" || :; } | module=$1 awk "$perf_record_hex"'
        FILENAME == "-" || FILENAME == "" { sub(/@.*/, "", $3); starts[$3] = starts[$3] " " $1; next }
        split($0, field, "\t") && field[1] == ENVIRON["module"] && !seen[field[2], field[3], field[4]]++ {
            for (count = split(starts[field[2]], start, " "); count > 0; count--) {
                address = hex(start[count]) + hex(field[3])
                if (address % 4096 != hex(field[4])) continue
                printf "at %x %x %s %s %s\n", address, hex(start[count]), field[2], field[3], field[4]
                break
            }
        }' - "$2"
}

# perf_record_forks MODULE LOCATED: prints "fork ADDRESS START TARGET" for each instruction that names an outlined function.
# Before version 17, clang leaves the parent out of such a function's name. The parent is in the same object file, and so near.
perf_record_forks() {
    local range
    read -ra range < <(awk "$perf_record_hex"'
        $4 ~ /^\.omp/ { start = hex($3); if (!most || start < least) least = start; if (start > most) most = start }
        END { if (most) printf "--start-address=0x%x --stop-address=0x%x\n", (least > 262144 ? least - 262144 : 0), most + 262144 }' "$2") || return 0
    objdump -d --no-show-raw-insn "${range[@]}" -- "$1" | awk "$perf_record_hex"'
        /^[0-9a-f]+ <.*>:$/ { start = hex($1); if ($2 ~ /^<\.omp/) is_outlined[start] = 1; next }
        match($0, /[0-9a-f]+ <\.omp[^+]*>$/) { target = substr($0, RSTART); sub(/ .*/, "", target) }
        !RSTART && match($0, /mov +\$0x[0-9a-f]+,/) { target = substr($0, RSTART, RLENGTH - 1); sub(/.*\$/, "", target) }
        RSTART { sub(/:/, "", $1); forks[hex(target)] = sprintf("fork %s %x %x", $1, start, hex(target)) }
        END { for (target in is_outlined) if (target in forks) print forks[target] }'
}

# perf_record_name MODULE LOCATED: prints MODULE, SYMBOL, OFFSET and DIGITS, and then FUNCTION, LOCATION and the compiler's record.
perf_record_name() {
    {
        cat -- "$2"
        readelf --wide --debug-dump=aranges,info --dwarf-depth=1 -- "$1" || :
        echo frames
        # The first time that addr2line meets an inlined function without a linkage name, it gives the symbol around it.
        awk '{ print $2; print $2 }' "$2" | addr2line --addresses --functions --inlines -e "$1"
    } | module=$1 awk "$perf_record_hex"'
        function unit_of(address, count, bounds, at) {
            count = split(ranges[int(address / 65536)], bounds, " ")
            for (at = 1; at < count; at += 3) if (hex(bounds[at]) <= address && address < hex(bounds[at + 1])) return bounds[at + 2]
        }
        $0 == "frames" { has_frames = 1; next }
        !has_frames {
            if ($1 == "at") { places[++count] = $0; starts[hex($2)] = hex($3) }
            if ($1 == "fork") { forks[hex($4)] = hex($2); starts[hex($2)] = hex($3) }
            if (/Compilation Unit @ offset/) { sub(/:/, "", $NF); unit = hex($NF) }
            if (/Offset into \.debug_info/) unit = hex($NF)
            if (/DW_AT_producer/) { sub(/^[^:]*: (\([^)]*\):? )*/, ""); gsub(/\t/, " "); producers[unit] = $0 }
            if (NF == 2 && $1 $2 ~ /^[0-9a-f]+$/ && hex($1) > 0)
                for (page = int(hex($1) / 65536); page * 65536 < hex($1) + hex($2); page++)
                    ranges[page] = ranges[page] sprintf(" %s %x %s", $1, hex($1) + hex($2), unit)
            next
        }
        /^0x[0-9a-f]+$/ { address = hex($1); name = ""; delete names[address]; next }
        name == "" { name = $0; next }
        {
            # Frames come innermost first. The first of the program itself gives the line, and the first with a telling name the name.
            sub(/ \(discriminator.*/, "")
            is_own = !/^\/usr\/(local\/)?include\/|\/include\/c\+\+\/|\/lib(64)?\/(gcc|clang|llvm)/
            outermost[address] = name
            if (is_own && !(address in names) && name !~ /^(\?\?|operator)/) names[address] = name
            if (is_own && !(address in lines) && /^[^?].*:[1-9][0-9]*$/) { sub(/.*\//, ""); lines[address] = $0 }
            name = ""
        }
        END {
            for (; count > 0; count--) {
                split(places[count], place, " ")
                address = at = hex(place[2])
                name = address in names ? names[address] : place[4]
                for (depth = 0; depth < 4 && name ~ /^\.omp/ && starts[at] in forks; depth++) {
                    at = forks[starts[at]]
                    name = at in names ? names[at] : outermost[at]
                }
                line = address in lines ? lines[address] : place[4] "+" place[5]
                print ENVIRON["module"] "\t" place[4] "\t" place[5] "\t" place[6] "\t" name "\t" line "\t" producers[unit_of(address)]
            }
        }'
}

# perf_record_places FOLDER: sums up the ranks' samples into the file `places`, whose lines the parser describes.
perf_record_places() {
    local module
    set -o pipefail
    cat -- "$1"/rank-*.samples >"$1/samples" || return
    # A module with under a thousandth of the samples is not worth the time, and nobody looks for the C library's inlined functions.
    awk -F '\t' '{ all += $6 } $3 != "-" && $1 !~ /\/(lib[cm]|ld)[.-][^\/]*$/ { own[$1] += $6 }
        END { for (module in own) if (own[module] > all / 1000) print module }' "$1/samples" |
        while IFS= read -r module; do
            perf_record_locate "$module" "$1/samples" >"$1/located"
            perf_record_forks "$module" "$1/located" >"$1/forks"
            cat -- "$1/forks" >>"$1/located"
            perf_record_name "$module" "$1/located" || :
        done >"$1/named"
    awk -F '\t' '
        FILENAME == ARGV[1] { key = $1 FS $2 FS $3 FS $4; names[key] = $5; lines[key] = $6; producers[key] = $7; next }
        {
            key = $1 FS $2 FS $3 FS $4
            module = $1; sub(/.*\//, "", module)
            if (sub(/\.ko(\.[a-z]+)?$/, "", module)) module = "[" module "]"
            own = module FS (key in names ? names[key] : $2)
            periods[own] += $6
            if ((threads[own, $5] += $6) > longest[own]) longest[own] = threads[own, $5]
            if (key in lines && (at[own, lines[key]] += $6) > hottest[own]) { hottest[own] = at[own, lines[key]]; line[own] = lines[key] }
            built[module FS (key in producers ? producers[key] : "")] += $6
        }
        END {
            for (own in periods) printf "function\t%.0f\t%s\t%.0f\t%s\t%.0f\n", periods[own], own, longest[own], line[own], hottest[own]
            for (own in built) printf "built\t%.0f\t%s\n", built[own], own
        }' "$1/named" "$1/samples" | c++filt --no-params >"$1/places.partial" &&
        cat -- "$1"/rank-*.span >>"$1/places.partial" && mv -- "$1/places.partial" "$1/places"
}
