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

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/testing/fakedevice"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// TestScripts runs the map rules' scripts in testdata. A variable is an array of
// words, and the commands are:
//
//	host                       lines of "a = 1 2 &b[0]" set, and at first declare, variables
//	unified                    turns unified shared memory on
//	enter, exit, update        lines of "TYPE,TYPE ITEM"
//	target                     the same, and "write PLACE VALUE" for the kernel to do
//	associate, disassociate    a line with an item
//
// An ITEM is a, a[first:length], or s[i]->[first:length] for what s[i] points to.
// A line that starts with + is a component that the previous item's mapper pushed.
// Each command prints the host variables that changed and then the device's table,
// in which @b[0] is a device address and ? is a word that was never written.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		for _, mode := range []string{"host", "asynchronous driver", "stream actor"} {
			t.Run(mode, func(t *testing.T) {
				var driver devices.Driver = new(fakedevice.Driver)
				if mode == "host" {
					driver = poisoning{host.New(0)}
				}
				s := &script{rig: newRig(t, driver), submit: mode == "stream actor", variables: map[string][]uint64{}}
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
	submit    bool
	variables map[string][]uint64
	order     []string
	out       []string
}

var types = map[string]mapping.Type{
	"alloc": 0, "release": 0, "to": mapping.To, "from": mapping.From, "tofrom": mapping.To | mapping.From,
	"always": mapping.Always, "delete": mapping.Delete, "ptr_and_obj": mapping.PtrAndObj, "param": mapping.TargetParam,
	"return": mapping.ReturnParam, "private": mapping.Private, "literal": mapping.Literal, "implicit": mapping.Implicit,
	"close": mapping.Close, "present": mapping.Present, "hold": mapping.OmpxHold, "attach": mapping.Attach,
}

func (s *script) command(t *testing.T, d *datadriven.TestData) string {
	lines := strings.Split(d.Input, "\n")
	s.out, s.warnings = nil, nil
	switch d.Cmd {
	case "unified":
		s.unified = true
		return ""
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
	if kind, ok := map[string]Kind{"enter": Enter, "exit": Exit, "update": Update, "target": Region}[d.Cmd]; ok {
		s.report("error", s.directive(kind, lines))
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

func (s *script) item(typeNames, text string) Item {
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

func (s *script) directive(kind Kind, lines []string) error {
	c := s.construct(kind)
	var writes [][]string
	var returned []int
	for len(lines) > 0 {
		fields := strings.Fields(lines[0])
		if lines = lines[1:]; fields[0] == "write" {
			writes = append(writes, fields[1:])
			continue
		}
		var components []Item
		for ; len(lines) > 0 && lines[0][0] == '+'; lines = lines[1:] {
			component := strings.Fields(lines[0][1:])
			components = append(components, s.item(component[0], component[1]))
		}
		if item := s.item(fields[0], fields[1]); components != nil {
			c.AddMapped(&item, components)
		} else if index := c.Add(&item); item.Type.Has(mapping.ReturnParam) {
			returned = append(returned, index)
		}
	}
	if err := s.advance(c); err != nil {
		return err
	}
	for _, index := range returned {
		base, _ := c.DeviceBase(index)
		s.printf("returned %s", s.format([]uint64{base}))
	}
	if kind != Region {
		return nil
	}
	s.kernel(c, writes)
	return s.advance(c)
}

func (s *script) advance(c *Construct) error {
	if s.submit {
		return s.stream.Submit(c).Wait()
	}
	return s.stream.Run(c)
}

// kernel prints the arguments, and writes as a kernel would: through device pointers.
func (s *script) kernel(c *Construct, writes [][]string) {
	for i, it := range c.items {
		if base, _ := c.DeviceBase(i); it.typ.Has(mapping.Private) && it.typ.Has(mapping.TargetParam) {
			s.printf("argument: private %s", s.format(s.read(devices.Addr(base), int(it.span.Size()/8))))
		} else if it.typ.Has(mapping.TargetParam) {
			s.printf("argument: %s", s.format(c.Launch.Args[:1]))
		}
		if it.typ.Has(mapping.TargetParam) {
			c.Launch.Args = c.Launch.Args[1:]
		}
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

func (s *script) associate(begin bool, item Item) {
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
