// What every kernel shares. The files in this folder are compiled as one
// source, in the order that metal/source.go gives.
//
// Every kernel takes its Args in slot 0 and `halted` in slot 1, and changes
// nothing once that is set: see op_check_ids. The order of a reduction never
// depends on the number of rows, so a row has the same bits beside any others.

#include <metal_stdlib>
using namespace metal;

constant constexpr uint SIMD_LANES = 32;
constant constexpr uint GROUP_SIMDS = 4;
constant constexpr uint GROUP_THREADS = GROUP_SIMDS * SIMD_LANES;

// The scalar operands of a dispatch. The Go type gpu.args has the same layout.
struct Args {
    uint rows;
    uint cols;
    uint from; // a range of lanes
    uint to;
    int word;
    float value;

    uint matrix_type;
    uint matrix_rows;
    uint matrix_row_size; // in bytes
    uint addend_rows;     // 0 if there is no addend

    uint kv_mode;
    uint kv_heads;
    uint head_dim;
    uint pos; // of row 0, counted from the first page in the table
    uint halves;

    uint in_place; // the Inputs that are dst
    uint first_y;  // of the grid, when a long launch is cut into several

    uint sliding; // 0 if attention sees every position

    uint choices; // experts for each row
    uint outputs; // lanes that each gives
    uint renormalise;
};

enum Input { SRC = 1 << 1, ADDEND = 1 << 3 };

// Two arguments of a kernel must not overlap (section 5.2 of the language's
// specification), so an input that is also the output is read through dst.
static inline device const float *input(constant Args &args, uint which, device const float *own,
                                        device const float *dst) {
    return (args.in_place & which) != 0 ? dst : own;
}

constant constexpr uint MAGNITUDE_BITS = 0x7fffffffu;
constant constexpr uint INFINITY_BITS = 0x7f800000u;

// A test on the bits, because a compiler that assumes finite numbers deletes isfinite.
static inline bool finite_bits(uint bits) {
    return (bits & MAGNITUDE_BITS) < INFINITY_BITS;
}

static inline bool finite_value(float x) {
    return finite_bits(as_type<uint>(x));
}

// Turns an infinity into NaN, ahead of a step that would make a zero of it.
static inline float finite_or_nan(float x) {
    return finite_value(x) ? x : NAN;
}
