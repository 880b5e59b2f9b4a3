/* mesher CELLS PARTS: writes a line of cells as the files part.0, part.1 and so on, one for each rank. */
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words) {
    if (count != 3) return fputs("usage: mesher CELLS PARTS\n", stderr), 2;
    long cells = atol(words[1]), parts = atol(words[2]);
    for (long part = 0; part < parts; part++) {
        char name[32];
        long first = cells * part / parts, own = cells * (part + 1) / parts - first;
        snprintf(name, sizeof name, "part.%ld", part);
        FILE *file = fopen(name, "wb");
        if (!file) return perror(name), 1;
        fwrite(&own, sizeof own, 1, file);
        for (long cell = first; cell < first + own; cell++) fwrite(&(double){cell % 100}, sizeof(double), 1, file);
        if (ferror(file) || fclose(file)) return perror(name), 1;
    }
}
