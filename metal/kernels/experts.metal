// The ops of a mixture of experts. A choice is unsigned here, so that one
// comparison also refuses a negative one.

// A thread for each lane of the logits, which finds its own rank.
kernel void op_route(constant Args &args [[buffer(0)]],
                     device const uint &halted [[buffer(1)]],
                     device uint *dst [[buffer(2)]],
                     device const float *src [[buffer(3)]],
                     uint2 cell [[thread_position_in_grid]]) {
    if (halted != 0 || cell.x >= args.cols) {
        return;
    }
    device const float *logits = src + ulong(cell.y) * args.cols;
    device uint *chosen = dst + ulong(cell.y) * args.choices;
    bool finite = true;
    uint rank = 0;
    for (uint i = 0; i < args.cols; i++) {
        finite = finite && finite_value(logits[i]);
        rank += logits[i] > logits[cell.x] || (logits[i] == logits[cell.x] && i < cell.x) ? 1 : 0;
    }
    if (finite && rank < args.choices) {
        chosen[rank] = cell.x;
    } else if (!finite && cell.x < args.choices) {
        chosen[cell.x] = uint(SENTINEL);
    }
}

// A SIMD group for each row of a matrix, input row and choice. A matrix is
// args.cols wide, and the input args.to.
kernel void op_experts(constant Args &args [[buffer(0)]],
                       device const uint &halted [[buffer(1)]],
                       device float *dst [[buffer(2)]],
                       device const float *src [[buffer(3)]],
                       device const uchar *weights [[buffer(4)]],
                       device const uint *chosen [[buffer(5)]],
                       uint3 group [[threadgroup_position_in_grid]],
                       uint simd [[simdgroup_index_in_threadgroup]],
                       uint lane [[thread_index_in_simdgroup]]) {
    uint output = group.x * GROUP_SIMDS + simd;
    ulong row = args.first_y + group.y;
    ulong part = row * args.choices + group.z;
    if (halted != 0 || output >= args.outputs || chosen[part] >= args.matrix_rows / args.outputs) {
        return;
    }
    device const float *x = src + (args.cols == args.to ? row : part) * args.cols;
    float sum = 0.0f;
    for (uint at = lane * RUN; at < args.cols; at += SIMD_LANES * RUN) {
        float run[RUN];
        decode_run(args, weights, chosen[part] * args.outputs + output, at, run);
        sum = dot_run(run, x + at, args.cols - at, sum);
    }
    sum = simd_sum(sum);
    if (lane == 0) {
        dst[part * args.outputs + output] = sum;
    }
}

// A thread for each lane of the result. A row has args.to logits.
kernel void op_combine(constant Args &args [[buffer(0)]],
                       device const uint &halted [[buffer(1)]],
                       device float *dst [[buffer(2)]],
                       device const float *parts [[buffer(3)]],
                       device const float *routers [[buffer(4)]],
                       device const uint *choices [[buffer(5)]],
                       uint2 cell [[thread_position_in_grid]]) {
    if (halted != 0 || cell.x >= args.outputs) {
        return;
    }
    device const float *logits = routers + ulong(cell.y) * args.to;
    device const uint *chosen = choices + ulong(cell.y) * args.choices;
    float peak = -FLT_MAX;
    for (uint i = 0; i < args.to; i++) {
        peak = max(peak, logits[i]);
    }
    float total = 0.0f;
    for (uint i = 0; i < args.to && args.renormalise == 0; i++) {
        total += exp(logits[i] - peak);
    }
    float sum = 0.0f;
    for (uint i = 0; i < args.choices; i++) {
        float weight = chosen[i] < args.to ? exp(logits[chosen[i]] - peak) : NAN;
        total += args.renormalise != 0 ? weight : 0.0f;
        sum = fma(weight, parts[ulong(cell.y) * args.cols + i * args.outputs + cell.x], sum);
    }
    dst[ulong(cell.y) * args.outputs + cell.x] = sum / total;
}

// A thread for each run of the matrix, which it sees as args.cols pairs of bytes.
kernel void op_load_expert(constant Args &args [[buffer(0)]],
                           device const uint &halted [[buffer(1)]],
                           device ushort *stack [[buffer(2)]],
                           device const ushort *matrix [[buffer(3)]],
                           device int *receipt [[buffer(4)]],
                           uint2 cell [[thread_position_in_grid]]) {
    if (halted != 0) {
        return;
    }
    for (uint at = cell.x * RUN; at < (cell.x + 1) * RUN && at < args.cols; at++) {
        stack[ulong(args.pos) * args.cols + at] = matrix[at];
    }
    if (cell.x == 0) {
        receipt[0] = args.word;
    }
}
