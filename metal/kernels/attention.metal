// Attention over paged KV, in one pass with a running softmax.
//
// A threadgroup serves one query head of one row. Its SIMD groups take every
// fourth page each, and then merge. Who sums what, and in which order, depends
// on the query's position alone, so chunking cannot change a bit.

// A thread sums four lanes of the output, so a wider head takes several threadgroups.
constant constexpr uint SLICE_LANES = 4 * SIMD_LANES;

// A softmax in progress. Weights are relative to exp(peak).
struct Running {
    float peak;
    float total; // of the weights in this thread's slot
    float sums[4];
};

static inline float score_of(thread const Head &head, uint slot, device const float *query) {
    float sum = 0.0f;
    for (uint at = 0; at < head.dim; at += 4) {
        float key[4];
        load_four(head, KEYS, slot, at, key);
        for (uint i = 0; i < 4; i++) {
            sum = fma(query[at + i], key[i], sum);
        }
    }
    // A score of -Inf would get a weight of zero, and hide the infinite key.
    return finite_or_nan(sum / sqrt(float(head.dim)));
}

// The whole SIMD group folds in the slots of a page from `from` to `to`. It reads
// no other slot: they hold anything, and even zero times NaN is NaN.
static inline void attend_page(thread Running &running, thread const Head &head, uint from, uint to,
                               device const float *query, uint lane, uint out_lane,
                               threadgroup float *weights) {
    bool visible = from <= lane && lane < to;
    float score = visible ? score_of(head, lane, query) : -FLT_MAX;
    float peak = max(running.peak, simd_max(score));
    float decay = exp(running.peak - peak);
    float weight = visible ? exp(score - peak) : 0.0f;
    running.peak = peak;
    running.total = fma(running.total, decay, weight);
    weights[lane] = weight;
    simdgroup_barrier(mem_flags::mem_threadgroup);

    for (uint i = 0; i < 4; i++) {
        running.sums[i] *= decay;
    }
    for (uint slot = from; slot < to && out_lane < head.dim; slot++) {
        float value[4];
        load_four(head, VALUES, slot, out_lane, value);
        for (uint i = 0; i < 4; i++) {
            running.sums[i] = fma(weights[slot], value[i], running.sums[i]);
        }
    }
    simdgroup_barrier(mem_flags::mem_threadgroup);
}

// One lane of the output, from what each SIMD group left in threadgroup memory.
static inline float merge_lane(threadgroup const float *peaks, threadgroup const float *totals,
                               threadgroup const float *sums) {
    float peak = -FLT_MAX;
    for (uint s = 0; s < GROUP_SIMDS; s++) {
        peak = max(peak, peaks[s]);
    }
    float total = 0.0f;
    float sum = 0.0f;
    for (uint s = 0; s < GROUP_SIMDS; s++) {
        float decay = exp(peaks[s] - peak);
        total = fma(totals[s], decay, total);
        sum = fma(sums[s * SLICE_LANES], decay, sum);
    }
    return sum / total;
}

// A threadgroup for each query head, row and slice of the head.
kernel void op_attention(constant Args &args [[buffer(0)]],
                         device const uint &halted [[buffer(1)]],
                         device float *dst [[buffer(2)]],
                         device const float *queries [[buffer(3)]],
                         device const Page *pages [[buffer(6)]],
                         device const Page *open_pages [[buffer(7)]],
                         uint3 group [[threadgroup_position_in_grid]],
                         uint index [[thread_index_in_threadgroup]],
                         uint simd [[simdgroup_index_in_threadgroup]],
                         uint lane [[thread_index_in_simdgroup]]) {
    threadgroup float weights[GROUP_THREADS];
    threadgroup float peaks[GROUP_SIMDS];
    threadgroup float totals[GROUP_SIMDS];
    threadgroup float sums[GROUP_SIMDS * SLICE_LANES];
    if (halted != 0) {
        return;
    }
    uint row = args.first_y + group.y;
    uint pos = args.pos + row;
    uint own_page = pos / SLOTS;
    uint kv_head = group.x / (args.cols / args.head_dim / args.kv_heads);
    uint slice = group.z * SLICE_LANES;
    ulong start = ulong(row) * args.cols + group.x * args.head_dim;

    Running running = {-FLT_MAX, 0.0f, {0.0f}};
    uint first = args.sliding != 0 && pos >= args.sliding ? pos + 1 - args.sliding : 0;
    for (uint page = first / SLOTS + simd; page <= own_page; page += GROUP_SIMDS) {
        Head head = args.kv_mode == KV_KIVI && page == own_page
                        ? head_of(open_pages[page - args.pos / SLOTS].bytes, KV_F16, args.head_dim, kv_head)
                        : head_of(pages[page].bytes, args.kv_mode, args.head_dim, kv_head);
        uint from = page == first / SLOTS ? first % SLOTS : 0;
        uint to = min(pos + 1 - page * SLOTS, SLOTS);
        attend_page(running, head, from, to, queries + start, lane, slice + 4 * lane, weights + simd * SLOTS);
    }

    float total = simd_sum(running.total);
    if (lane == 0) {
        peaks[simd] = running.peak;
        totals[simd] = total;
    }
    for (uint i = 0; i < 4; i++) {
        sums[simd * SLICE_LANES + 4 * lane + i] = running.sums[i];
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);

    if (slice + index < args.head_dim) {
        dst[start + slice + index] = merge_lane(peaks, totals, sums + index);
    }
}
