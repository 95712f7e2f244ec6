#version 450
// The input is not marked readonly, as in many real shaders.
layout(local_size_x = 4) in;
layout(binding = 0) buffer In { float x[]; };
layout(binding = 1) buffer Out { float y[]; };

void put(uint i, float value) { y[i] = value; }

void main() { put(gl_GlobalInvocationID.x, 2 * x[gl_GlobalInvocationID.x]); }
