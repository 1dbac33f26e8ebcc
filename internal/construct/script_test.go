package construct

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/testing/fakedevice"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// TestScripts runs the map rules' scripts, which lie beside them in mapping/testdata. A variable is an array of
// words, and the commands are:
//
//	host                       lines of "a = 1 2 &b[0]" set, and at first declare, variables
//	unified                    turns unified shared memory on
//	enter, exit, update        lines of "TYPE,TYPE ITEM"
//	target                     the same, and "write PLACE VALUE" for the kernel to do
//	end [failed]               the same, at the end of a target data region
//	associate, disassociate    a line with an item
//	block                      lines of "BASE FIRST SIZE" in bytes, for what each would be allocated
//
// An ITEM is a, a[first:length], or s[i]->[first:length] for what s[i] points to. null is
// at address 0. The types member and inner are MEMBER_OF(1) and (2), and header is a Go slice's.
// A line that starts with + is a component that the previous item's mapper pushed.
// Each command prints the host variables that changed and then the device's table,
// in which @b[0] is a device address and ? is a word that was never written.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "../../mapping/testdata", func(t *testing.T, path string) {
		for _, mode := range []string{"host", "asynchronous driver", "stream actor", "driver launches", "lists only", "timed"} {
			t.Run(mode, func(t *testing.T) {
				var driver devices.Driver = new(fakedevice.Driver)
				if mode == "host" {
					driver = poisoning{host.New(0)}
				}
				s := &script{rig: newRig(t, driver), mode: mode, variables: map[string][]uint64{"null": nil}}
				s.own, s.memo = s.newStream(), s.newMemo()
				datadriven.RunTest(t, path, s.command)
			})
		}
	})
}

const neverWritten = 0xeeeeeeeeeeeeeeee

// poisoning marks new blocks as the fake device does.
type poisoning struct{ devices.Driver }

type poisoningQueue struct{ devices.Queue }

func (p poisoning) NewQueue() (devices.Queue, error) {
	q, err := p.Driver.NewQueue()
	return poisoningQueue{q}, err
}

func (q poisoningQueue) Alloc(size uint64) (devices.Addr, error) {
	block, err := q.Queue.Alloc(size)
	if err != nil {
		return 0, err
	}
	return block, q.Fill(block, 0xee, size)
}

type script struct {
	*rig
	mode      string
	memo      *Memo
	own       *actors.Stream // runs the directives, so that a kernel can use the rig's
	variables map[string][]uint64
	order     []string
	out       []string
}

var types = map[string]mapping.Type{
	"alloc": 0, "release": 0, "to": mapping.To, "from": mapping.From, "tofrom": mapping.To | mapping.From,
	"always": mapping.Always, "delete": mapping.Delete, "ptr_and_obj": mapping.PtrAndObj, "param": mapping.TargetParam,
	"return": mapping.ReturnParam, "private": mapping.Private, "literal": mapping.Literal, "implicit": mapping.Implicit,
	"close": mapping.Close, "present": mapping.Present, "hold": mapping.OmpxHold, "attach": mapping.Attach,
	"nullify": mapping.Nullify, "member": 1 << 48, "inner": 2 << 48,
}

var directives = map[string]mapping.Directive{
	"enter": mapping.EnterData, "exit": mapping.ExitData, "end": mapping.ExitData, "update": mapping.Update, "target": mapping.Region,
}

func (s *script) command(t *testing.T, d *datadriven.TestData) string {
	lines := strings.Split(d.Input, "\n")
	s.out, s.warnings = nil, nil
	switch d.Cmd {
	case "unified":
		s.unified = true
		return ""
	case "block":
		for _, line := range lines {
			var base, first mapping.HostAddr
			var size uint64
			_, err := fmt.Sscan(line, &base, &first, &size)
			require.NoError(t, err)
			block, offset := mapping.Block(base, mapping.Range{Begin: base + first, End: base + first + mapping.HostAddr(size)})
			s.printf("%d bytes, from %d", block, offset)
		}
		return strings.Join(s.out, "\n")
	case "host":
		for _, line := range lines {
			s.assign(strings.Fields(line))
		}
		return ""
	}

	before := map[string]string{}
	for name, words := range s.variables {
		before[name] = s.format(words)
	}
	if kind, ok := directives[d.Cmd]; ok {
		s.report("error", s.directive(kind, d, lines))
	} else {
		require.Contains(t, []string{"associate", "disassociate"}, d.Cmd)
		s.associate(d.Cmd == "associate", s.item("alloc", d.Input))
	}
	for _, warning := range s.warnings {
		s.report("warning", warning)
	}
	for _, name := range s.order {
		if now := s.format(s.variables[name]); now != before[name] {
			s.printf("host %s = %s", name, now)
		}
	}
	s.printTable()
	return strings.Join(s.out, "\n")
}

func (s *script) printf(format string, args ...any) {
	s.out = append(s.out, fmt.Sprintf(format, args...))
}

func (s *script) report(severity string, err error) {
	if failure, ok := errors.AsType[*Error](err); ok {
		s.printf("%s: %s %s: %v", severity, failure.Action, failure.Name, failure.Err)
	} else if err != nil {
		s.printf("%s: refused", severity)
	}
}

func (s *script) assign(fields []string) {
	name, values := fields[0], fields[2:]
	if s.variables[name] == nil {
		s.variables[name], s.order = s.words(len(values)), append(s.order, name)
	}
	for i, value := range values {
		if place, isPointer := strings.CutPrefix(value, "&"); isPointer {
			s.variables[name][i] = uint64(s.item("alloc", place).Begin)
		} else {
			s.variables[name][i] = uint64(s.number(value))
		}
	}
}

func (s *script) number(text string) int {
	n, err := strconv.Atoi(text)
	require.NoError(s.t, err)
	return n
}

var itemSyntax = regexp.MustCompile(`^(\w+)(?:\[(\d+)\]->)?(?:\[(\d+)(?::(-?\d+))?\])?$`)

func (s *script) item(typeNames, text string) mapping.Row {
	match := itemSyntax.FindStringSubmatch(text)
	require.NotNil(s.t, match, text)
	s.names = append(s.names, text)
	item := section(0, s.variables[match[1]])
	item.Label = uintptr(len(s.names) - 1)
	for name := range strings.SplitSeq(typeNames, ",") {
		require.Contains(s.t, types, name)
		item.Type |= types[name]
	}
	if match[2] != "" {
		slot := item.Base + 8*mapping.HostAddr(s.number(match[2]))
		item.Begin = *raw.Pointer[mapping.HostAddr](slot)
		if item.Base = item.Begin; item.Type.Has(mapping.PtrAndObj | mapping.Attach) {
			item.Base = slot
		}
	}
	if match[3] != "" {
		item.Begin += 8 * mapping.HostAddr(s.number(match[3]))
		item.Size = 8 * uint64(s.number(cmp.Or(match[4], "1")))
	}
	return item
}

func (s *script) directive(kind mapping.Directive, command *datadriven.TestData, lines []string) error {
	var rows, headers []mapping.Row
	var writes [][]string
	components := map[int][]mapping.Row{}
	for _, line := range lines {
		switch fields := strings.Fields(line); fields[0] {
		case "write":
			writes = append(writes, fields[1:])
		case "header":
			headers = append(headers, s.item("attach", fields[1]))
		case "+":
			components[len(rows)-1] = append(components[len(rows)-1], s.item(fields[1], fields[2]))
		default:
			rows = append(rows, s.item(fields[0], fields[1]))
		}
	}
	d := &directive{rig: s.rig, isListed: s.mode == "lists only" || headers != nil || command.Cmd == "end", addMore: func(list *mapping.List) {
		for _, h := range headers {
			list.AddHeader(mapping.Range{Begin: h.Base, End: h.Base + 24}, h.Begin, h.Size/8)
		}
		if command.Cmd == "end" {
			list.EndDataRegion(command.HasArg("failed"))
		}
	}}
	d.SwapMemo(s.memo)
	if d.prepare(kind, rows, components); s.mode == "timed" {
		timer, before := new(timer), s.traffic()
		d.Site = &event.Site{Observers: []event.Observer{timer}}
		defer func() { timer.assertSaw(s.t, before, s.traffic()) }()
	}
	kernel := fakedevice.Kernel(func(launch *devices.Launch) error {
		s.kernel(rows, launch.Args, writes)
		return nil
	})
	d.Kernel, d.CallerRuns = kernel, s.mode != "driver launches"
	outcome, err := d.Run(s)
	if outcome == KernelDue {
		require.NoError(s.t, kernel(&d.Launch))
		_, err = d.Run(s)
	}
	for i := 0; err == nil && i < len(rows); i++ {
		if rows[i].Type.Has(mapping.ReturnParam) {
			s.printf("returned %s", s.format([]uint64{d.DeviceBase(d.items[i])}))
		}
	}
	return err
}

func (s *script) Run(op queue.Op) error {
	if s.mode == "stream actor" {
		return s.own.Submit(op).Wait()
	}
	return s.own.Run(op)
}

// kernel prints the arguments, and writes as a kernel would: through device pointers.
func (s *script) kernel(rows []mapping.Row, args []uint64, writes [][]string) {
	for _, row := range rows {
		switch {
		case !row.Type.Has(mapping.TargetParam):
			continue
		case row.Type.Has(mapping.Private) && args[0] != 0:
			s.printf("argument: private %s", s.format(s.read(devices.Addr(args[0]), int(row.Size/8))))
		default:
			s.printf("argument: %s", s.format(args[:1]))
		}
		args = args[1:]
	}
	for _, write := range writes {
		holder, index, indirect := strings.Cut(write[0], "->")
		address, _ := s.device.Translate(s.item("alloc", holder).Begin)
		if indirect {
			address = devices.Addr(s.load(address, 1)[0]) + 8*devices.Addr(s.number(strings.Trim(index, "[]")))
		}
		if value := uint64(s.number(write[1])); s.hostName(uint64(address)) != "" {
			*raw.Pointer[uint64](address) = value
		} else {
			s.write(address, value)
		}
	}
}

func (s *script) load(address devices.Addr, n int) []uint64 {
	if s.hostName(uint64(address)) != "" {
		return raw.Slice[uint64](address, n)
	}
	return s.read(address, n)
}

func (s *script) associate(begin bool, item mapping.Row) {
	if !begin {
		s.report("error", s.device.Disassociate(item.Begin))
		return
	}
	var block devices.Addr
	require.NoError(s.t, s.stream.Run(queue.Issue(func(lane *queue.Lane) { block, _ = lane.Alloc(item.Size) })))
	s.report("error", s.device.Associate(mapping.Range{Begin: item.Begin, End: item.Begin + mapping.HostAddr(item.Size)}, block, nil))
}

func (s *script) hostName(address uint64) string {
	for name, words := range s.variables {
		if index := (address - uint64(addressOf(words))) / 8; index < uint64(len(words)) {
			return fmt.Sprintf("%s[%d]", name, index)
		}
	}
	return ""
}

func (s *script) format(words []uint64) string {
	texts := make([]string, len(words))
	for i, word := range words {
		switch {
		case word == neverWritten:
			texts[i] = "?"
		case word < 1<<16:
			texts[i] = fmt.Sprint(word)
		case s.hostName(word) != "":
			texts[i] = "&" + s.hostName(word)
		default:
			texts[i] = "dangling"
			for e := range s.device.Table().All() {
				if a := e.Base() + mapping.HostAddr(devices.Addr(word)-e.Translate(e.Base())); e.Base() <= a && a < e.Range().End {
					texts[i] = "@" + s.hostName(uint64(a))
				}
			}
		}
	}
	return strings.Join(texts, " ")
}

func (s *script) printTable() {
	var rows []string
	for e := range s.device.Table().All() {
		r, state := e.Range(), e.State()
		count := fmt.Sprint(state.Dynamic())
		if state.Infinite() {
			count = "infinite"
		}
		if state.Hold() > 0 {
			count += fmt.Sprint(" hold ", state.Hold())
		}
		contents := "shared"
		if e.Storage() != mapping.Shared {
			contents = s.format(s.read(e.Translate(r.Begin), int(r.Size()/8)))
		}
		rows = append(rows, fmt.Sprintf("%s:%d] count %s = %s", strings.TrimSuffix(s.hostName(uint64(r.Begin)), "]"), r.Size()/8, count, contents))
	}
	if slices.Sort(rows); rows == nil {
		rows = []string{"nothing is mapped"}
	}
	s.out = append(s.out, rows...)
}
