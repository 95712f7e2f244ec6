// The ops that read a weight matrix.

// Runs ahead of op_embed, as one SIMD group. A GPU that reads past a buffer
// may return another buffer's bytes and report nothing. So a bad id sets
// `halted`, which stops every later kernel, and the host reports a page fault.
kernel void op_check_ids(constant Args &args [[buffer(0)]],
                         device uint &halted [[buffer(1)]],
                         device const uint *ids [[buffer(3)]],
                         uint lane [[thread_index_in_simdgroup]]) {
    bool outside = false;
    for (uint row = lane; row < args.rows; row += SIMD_LANES) {
        outside = outside || ids[row] >= args.matrix_rows;
    }
    if (simd_any(outside) && lane == 0) {
        halted = 1;
    }
}

// A thread for each run of each row.
kernel void op_embed(constant Args &args [[buffer(0)]],
                     device const uint &halted [[buffer(1)]],
                     device float *dst [[buffer(2)]],
                     device const uint *ids [[buffer(3)]],
                     device const uchar *weights [[buffer(4)]],
                     uint2 cell [[thread_position_in_grid]]) {
    uint at = cell.x * RUN;
    if (halted != 0 || at >= args.cols) {
        return;
    }
    float run[RUN];
    decode_run(args, weights, ids[cell.y], at, run);
    for (uint i = 0; i < RUN && at + i < args.cols; i++) {
        dst[ulong(cell.y) * args.cols + at + i] = run[i];
    }
}

// How many input rows share one decoding of the weights.
constant constexpr uint TILE_ROWS = 8;

// Continues a dot product with the first `count` lanes of a run.
static inline float dot_run(thread const float *run, device const float *x, uint count, float sum) {
    for (uint i = 0; i < RUN; i++) {
        if (i < count) {
            sum = fma(run[i], x[i], sum);
        }
    }
    return sum;
}

// A SIMD group for each row of the matrix and tile of input rows.
kernel void op_matmul(constant Args &args [[buffer(0)]],
                      device const uint &halted [[buffer(1)]],
                      device float *dst [[buffer(2)]],
                      device const float *src [[buffer(3)]],
                      device const uchar *weights [[buffer(4)]],
                      device const float *addend [[buffer(5)]],
                      uint2 group [[threadgroup_position_in_grid]],
                      uint simd [[simdgroup_index_in_threadgroup]],
                      uint lane [[thread_index_in_simdgroup]]) {
    uint output = group.x * GROUP_SIMDS + simd;
    if (halted != 0 || output >= args.matrix_rows) {
        return;
    }
    addend = input(args, ADDEND, addend, dst);
    uint first = (args.first_y + group.y) * TILE_ROWS;
    uint rows = min(TILE_ROWS, args.rows - first);

    float sums[TILE_ROWS] = {0.0f};
    for (uint at = lane * RUN; at < args.cols; at += SIMD_LANES * RUN) {
        float run[RUN];
        decode_run(args, weights, output, at, run);
        for (uint r = 0; r < TILE_ROWS; r++) {
            if (r < rows) {
                sums[r] = dot_run(run, src + ulong(first + r) * args.cols + at, args.cols - at, sums[r]);
            }
        }
    }

    for (uint r = 0; r < TILE_ROWS && r < rows; r++) {
        float total = simd_sum(sums[r]);
        if (lane == 0) {
            ulong at = ulong(first + r) * args.matrix_rows + output;
            if (args.addend_rows != 0) {
                total += addend[args.addend_rows == 1 ? ulong(output) : at];
            }
            dst[at] = total;
        }
    }
}
