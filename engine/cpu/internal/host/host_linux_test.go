package host

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestCgroupLimit(t *testing.T) {
	for name, tc := range map[string]struct {
		groups string
		files  map[string]string
		want   int64
	}{
		"none":        {"", nil, math.MaxInt64},
		"unlimited":   {"0::/\n", map[string]string{"memory.max": "max\n"}, math.MaxInt64},
		"a container": {"0::/\n", map[string]string{"memory.max": "512\n"}, 512},
		"a parent's":  {"0::/a/b\n", map[string]string{"a/memory.max": "256\n", "a/b/memory.max": "512\n"}, 256},
		"version 1":   {"5:cpu:/x\n4:memory:/docker/x\n0::/\n", map[string]string{"memory/memory.limit_in_bytes": "128\n"}, 128},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(tc.groups)}}
		for file, text := range tc.files {
			root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := cgroupLimit(root); got != tc.want {
			t.Errorf("%s: got %d, want %d", name, got, tc.want)
		}
	}
}
