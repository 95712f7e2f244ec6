#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 4) in;
layout(buffer_reference) buffer Floats { float at[]; };
layout(push_constant) uniform Addresses { Floats x, y, past_y; };

void main() {
    Floats result = y;
    result.at[gl_GlobalInvocationID.x] = 2 * x.at[gl_GlobalInvocationID.x];
}
