package gpu

// defaultMaxWork keeps each of Metal's command buffers short, because macOS
// kills one that holds the GPU for seconds. It is a tenth of a second at 40
// billion multiply-adds a second, a few percent of the smallest Apple GPU's peak.
const defaultMaxWork = 1 << 32

// appendCut appends l as launches that each take some of its grid's y axis, and
// at most limit of its work, as far as that axis divides.
func (l launch) appendCut(launches []launch, limit int64) []launch {
	height := l.groups[1]
	if l.work <= limit {
		return append(launches, l)
	}
	each := max(l.work/int64(height), 1)
	step := int(max(limit/each, 1))
	for y := 0; y < height; y += step {
		l.args.firstY, l.groups[1] = uint32(y), min(step, height-y)
		l.work = each * int64(l.groups[1])
		launches = append(launches, l)
	}
	return launches
}

// cut divides launches among as few of Metal's command buffers as keep to the
// limit. There is always one.
func cut(launches []launch, limit int64) [][]launch {
	var parts [][]launch
	from, work := 0, int64(0)
	for i := range launches {
		if next := launches[i].work; work > 0 && next > 0 && work+next > limit {
			parts, from, work = append(parts, launches[from:i]), i, 0
		}
		work += launches[i].work
	}
	return append(parts, launches[from:])
}
