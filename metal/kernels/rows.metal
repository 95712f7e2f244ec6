// The ops on rows of activations. All but op_norm run a thread for each lane.

// Writes the bits in args.word, which the host makes of a float or an integer.
kernel void op_fill(constant Args &args [[buffer(0)]],
                    device const uint &halted [[buffer(1)]],
                    device int *dst [[buffer(2)]],
                    uint2 cell [[thread_position_in_grid]]) {
    uint lane = args.from + cell.x;
    if (halted != 0 || lane >= args.to) {
        return;
    }
    dst[ulong(cell.y) * args.cols + lane] = args.word;
}

// Sets an input apart from an operand that it overlaps. It sees one row of words.
kernel void op_copy(constant Args &args [[buffer(0)]],
                    device const uint &halted [[buffer(1)]],
                    device uint *dst [[buffer(2)]],
                    device const uint *src [[buffer(3)]],
                    uint2 cell [[thread_position_in_grid]]) {
    if (halted == 0 && cell.x < args.cols) {
        dst[cell.x] = src[cell.x];
    }
}

kernel void op_add(constant Args &args [[buffer(0)]],
                   device const uint &halted [[buffer(1)]],
                   device float *dst [[buffer(2)]],
                   device const float *src [[buffer(3)]],
                   device const float *addend [[buffer(5)]],
                   uint2 cell [[thread_position_in_grid]]) {
    if (halted != 0 || cell.x >= args.cols) {
        return;
    }
    ulong at = ulong(cell.y) * args.cols + cell.x;
    src = input(args, SRC, src, dst);
    addend = input(args, ADDEND, addend, dst);
    dst[at] = src[at] + addend[args.addend_rows == 1 ? ulong(cell.x) : at];
}

kernel void op_swiglu(constant Args &args [[buffer(0)]],
                      device const uint &halted [[buffer(1)]],
                      device float *dst [[buffer(2)]],
                      device const float *gate [[buffer(3)]],
                      device const float *up [[buffer(4)]],
                      uint2 cell [[thread_position_in_grid]]) {
    if (halted != 0 || cell.x >= args.cols) {
        return;
    }
    ulong at = ulong(cell.y) * args.cols + cell.x;
    float x = input(args, SRC, gate, dst)[at];
    dst[at] = x / (1.0f + exp(-x)) * up[at];
}

// The tanh form of gelu(x) is x times the sigmoid of a cubic.
kernel void op_geglu(constant Args &args [[buffer(0)]],
                     device const uint &halted [[buffer(1)]],
                     device float *dst [[buffer(2)]],
                     device const float *gate [[buffer(3)]],
                     device const float *up [[buffer(4)]],
                     uint2 cell [[thread_position_in_grid]]) {
    if (halted != 0 || cell.x >= args.cols) {
        return;
    }
    ulong at = ulong(cell.y) * args.cols + cell.x;
    float x = input(args, SRC, gate, dst)[at];
    dst[at] = x / (1.0f + exp(-1.5957691216f * x * fma(0.044715f * x, x, 1.0f))) * up[at];
}

kernel void op_scale(constant Args &args [[buffer(0)]],
                     device const uint &halted [[buffer(1)]],
                     device float *dst [[buffer(2)]],
                     device const float *src [[buffer(3)]],
                     uint2 cell [[thread_position_in_grid]]) {
    if (halted != 0 || cell.x >= args.cols) {
        return;
    }
    ulong at = ulong(cell.y) * args.cols + cell.x;
    dst[at] = input(args, SRC, src, dst)[at] * args.value;
}

kernel void op_xor(constant Args &args [[buffer(0)]],
                   device const uint &halted [[buffer(1)]],
                   device uint *dst [[buffer(2)]],
                   device const uint *src [[buffer(3)]],
                   uint2 cell [[thread_position_in_grid]]) {
    if (halted != 0 || cell.x >= args.cols) {
        return;
    }
    ulong at = ulong(cell.y) * args.cols + cell.x;
    dst[at] = ((args.in_place & SRC) != 0 ? dst[at] : src[at]) ^ uint(args.word);
}

// A thread for each pair of lanes.
kernel void op_rope(constant Args &args [[buffer(0)]],
                    device const uint &halted [[buffer(1)]],
                    device float *dst [[buffer(2)]],
                    device const float *angles [[buffer(4)]],
                    uint2 cell [[thread_position_in_grid]]) {
    if (halted != 0 || cell.x >= args.cols / 2) {
        return;
    }
    uint pairs = args.head_dim / 2;
    uint pair = cell.x % pairs;
    device const float *angle = angles + ulong(cell.y) * args.head_dim + 2 * pair;
    device float *head = dst + ulong(cell.y) * args.cols + cell.x / pairs * args.head_dim;

    uint first = args.halves != 0 ? pair : 2 * pair;
    uint second = args.halves != 0 ? pair + pairs : 2 * pair + 1;
    float x = head[first];
    float y = head[second];
    head[first] = fma(x, angle[0], -y * angle[1]);
    head[second] = fma(x, angle[1], y * angle[0]);
}

// A threadgroup for each row. args.value is epsilon.
kernel void op_norm(constant Args &args [[buffer(0)]],
                    device const uint &halted [[buffer(1)]],
                    device float *dst [[buffer(2)]],
                    device const float *src [[buffer(3)]],
                    device const float *gain [[buffer(4)]],
                    uint row [[threadgroup_position_in_grid]],
                    uint index [[thread_index_in_threadgroup]],
                    uint simd [[simdgroup_index_in_threadgroup]],
                    uint lane [[thread_index_in_simdgroup]]) {
    threadgroup float partial[GROUP_SIMDS];
    if (halted != 0) {
        return;
    }
    src = input(args, SRC, src, dst);
    ulong start = ulong(row) * args.cols;

    float squares = 0.0f;
    for (uint i = index; i < args.cols; i += GROUP_THREADS) {
        squares = fma(src[start + i], src[start + i], squares);
    }
    squares = simd_sum(squares);
    if (lane == 0) {
        partial[simd] = squares;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);

    float total = 0.0f;
    for (uint s = 0; s < GROUP_SIMDS; s++) {
        total += partial[s];
    }
    // An infinite total would scale every other lane to a plausible zero.
    float scale = 1.0f / sqrt(finite_or_nan(total) / float(args.cols) + args.value);
    for (uint i = index; i < args.cols; i += GROUP_THREADS) {
        dst[start + i] = src[start + i] * scale * gain[i];
    }
}
