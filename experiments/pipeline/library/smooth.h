/* Sets each of to[1] .. to[cells] to a weighted mean of its cell and the two beside it in `from`. */
void smooth(const double *from, double *to, long cells);
