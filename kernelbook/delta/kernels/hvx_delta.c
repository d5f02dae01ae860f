// The gated delta rule for one head, on 128-byte vectors. The same text compiles to HVX for a
// Hexagon DSP, and to whatever vectors a desktop has. We run it only on the desktop.
//
// Every array starts on a 128-byte boundary, and every axis of length d is padded with zeros to
// whole vectors. So there are no tails to mask, and each load is an aligned one.

enum { LANES = 32, ROWS = 4 };  // floats in a vector; rows of the state that share each load of k

// `*` and `+` work on all lanes, and a float beside a vector is copied to all of them.
typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4 * LANES)));

float expf(float);

#define UNROLLED _Pragma("GCC unroll 8")    // so that an array of sums can live in registers
#define SEPARATE __attribute__((noinline))  // so that it is easy to find in the assembly

// A vector unit has no sum across lanes. Add the vector to itself, turned by 16 lanes, then by 8,
// 4, 2 and 1. This costs more than a short row's multiplies, so it is done once for a whole row.
SEPARATE static float sum_lanes(const Vector *lanes) {
    Vector sum = *lanes;
    UNROLLED for (int turn = LANES / 2; turn > 0; turn /= 2) {
        Vector twice[2] = {sum, sum}, turned;
        __builtin_memcpy(&turned, (const float *)twice + turn, sizeof turned);
        sum += turned;
    }
    return sum[0];
}

// The first pass over ROWS rows: each decays, and is multiplied by k while it is in a register.
SEPARATE static void decay_and_predict(int vectors, Vector *restrict rows, const Vector *gate,
                                       const Vector *k, Vector *restrict predictions) {
    Vector sums[ROWS] = {0};
    for (int i = 0; i < vectors; i++) {
        UNROLLED for (int r = 0; r < ROWS; r++) {
            Vector decayed = rows[r * vectors + i] * gate[i];
            rows[r * vectors + i] = decayed;
            sums[r] += decayed * k[i];
        }
    }
    UNROLLED for (int r = 0; r < ROWS; r++) predictions[r] = sums[r];
}

// The second pass: each row gains its correction times k, and is multiplied by q.
SEPARATE static void write_and_read(int vectors, Vector *restrict rows, const float *corrections,
                                    const Vector *k, const Vector *q, Vector *restrict readings) {
    Vector sums[ROWS] = {0};
    for (int i = 0; i < vectors; i++) {
        UNROLLED for (int r = 0; r < ROWS; r++) {
            Vector written = rows[r * vectors + i] + corrections[r] * k[i];
            rows[r * vectors + i] = written;
            sums[r] += written * q[i];
        }
    }
    UNROLLED for (int r = 0; r < ROWS; r++) readings[r] = sums[r];
}

void delta_head(int tokens, int d,
                int gates,            // 1 for the whole head, or d: one for each key channel
                float scale,          // 1 / sqrt(d)
                const Vector *q,      // [tokens, d]
                const Vector *k,      // [tokens, d]
                const float *v,       // [tokens, d]
                const float *g,       // [tokens, gates], not padded
                const float *beta,    // [tokens]
                Vector *state,        // [d values, d keys], updated in place
                float *out,           // [tokens, d]
                Vector *gate) {       // [d], room for one token's gates
    const int vectors = (d + LANES - 1) / LANES;
    for (int t = 0; t < tokens; t++) {
        if (gates == 1) {
            const Vector same = (Vector){0} + expf(g[0]);
            for (int i = 0; i < vectors; i++) gate[i] = same;
        } else {
            for (int key = 0; key < d; key++) ((float *)gate)[key] = expf(g[key]);
        }

        // No row reads another, so a few at a time go through both passes while they are in cache.
        for (int row = 0; row < d; row += ROWS) {
            Vector *rows = state + row * vectors;
            Vector products[ROWS];
            float corrections[ROWS];
            decay_and_predict(vectors, rows, gate, k, products);
            for (int r = 0; r < ROWS; r++)
                corrections[r] = beta[t] * (v[row + r] - sum_lanes(&products[r]));
            write_and_read(vectors, rows, corrections, k, q, products);
            for (int r = 0; r < ROWS; r++) out[row + r] = scale * sum_lanes(&products[r]);
        }

        q += vectors;
        k += vectors;
        v += vectors * LANES;
        out += vectors * LANES;
        g += gates;
    }
}
