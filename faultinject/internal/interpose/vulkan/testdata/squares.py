"""Squares four numbers twice over with wgpu, and prints them each time."""

from array import array

import wgpu

SHADER = """
@group(0) @binding(0) var<storage, read_write> x: array<f32>;

@compute @workgroup_size(4)
fn square(@builtin(local_invocation_index) i: u32) { x[i] *= x[i]; }
"""


def main() -> None:
    adapters = wgpu.gpu.enumerate_adapters_sync()
    device = next(a for a in adapters if a.info["backend_type"] == "Vulkan").request_device_sync()
    usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC
    x = device.create_buffer_with_data(data=array("f", [1, 2, 3, 4]), usage=usage)
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": device.create_shader_module(code=SHADER)})
    group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=[{"binding": 0, "resource": {"buffer": x}}])
    for _ in range(2):
        encoder = device.create_command_encoder()
        work = encoder.begin_compute_pass()
        work.set_pipeline(pipeline)
        work.set_bind_group(0, group)
        work.dispatch_workgroups(1)
        work.end()
        device.queue.submit([encoder.finish()])
        print(device.queue.read_buffer(x).cast("f").tolist(), flush=True)


main()
