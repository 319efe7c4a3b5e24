package wire

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/valyala/fastjson"
)

// maxLine is far above the longest event, and bounds what a damaged file can cost.
const maxLine = 256 << 10

// SavedHeader is the first line of a saved log, with the rules' terms if it has them.
type SavedHeader struct {
	Format  string          `json:"format"`
	Version int             `json:"version"`
	Terms   json.RawMessage `json:"terms,omitempty"`
}

// Read calls visit for each event of a saved log, with its line number. A log is
// written whole, so even a torn last line is an error, which gives name and the
// line. So is an unknown version, kind or field.
func Read(name string, r io.Reader, visit func(e *Event, line int) error) (header SavedHeader, err error) {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	var parser fastjson.Parser
	number := 1
	for ; lines.Scan(); number++ {
		switch line := lines.Bytes(); {
		case number == 1:
			err = header.read(line)
		case len(bytes.TrimSpace(line)) > 0:
			e := new(Event)
			err = e.read(&parser, line, header.Version)
			if err != nil {
				err = fmt.Errorf("damaged event: %w", err)
			} else {
				err = visit(e, number)
			}
		}
		if err != nil {
			return header, fmt.Errorf("%s:%d: %w", name, number, err)
		}
	}
	err = lines.Err()
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		err = fmt.Errorf("the line is longer than %d bytes", maxLine)
	case err == nil && number == 1:
		err = errors.New("the wire log is empty")
	case err == nil:
		return header, nil
	}
	return header, fmt.Errorf("%s:%d: %w", name, number, err)
}

func (h *SavedHeader) read(line []byte) error {
	if json.Unmarshal(bytes.TrimPrefix(line, []byte("\ufeff")), h) != nil || h.Format != Header.Format {
		return fmt.Errorf("not a wire log: the first line must name the format %q", Header.Format)
	}
	if h.Version < 1 || h.Version > Header.Version {
		return fmt.Errorf("wire log version %d is unknown; this build reads versions 1 to %d",
			h.Version, Header.Version)
	}
	return nil
}

func (e *Event) read(parser *fastjson.Parser, line []byte, version int) error {
	// The parser alone lets bad escapes and numbers through. Its messages quote the line.
	value, err := parser.ParseBytes(line)
	if err != nil || fastjson.ValidateBytes(line) != nil {
		return errors.New("it is not valid JSON")
	}
	if version == 1 {
		upgrade(value)
	}
	if err := assign(reflect.ValueOf(e).Elem(), value); err != nil {
		return err
	}
	if !value.Exists("atNs") || e.At < 0 || !e.complete() {
		return fmt.Errorf("kind %.32q is unknown or lacks its fields", e.Kind)
	}
	return nil
}

// upgrade gives a send of version 1 today's fields. It had a flag for its route, and called an invocation a call.
func upgrade(event *fastjson.Value) {
	request := event.GetObject("request")
	if request == nil || string(event.GetStringBytes("kind")) != string(Sent) {
		return
	}
	route := MainRoute
	if event.GetBool("request", "fallback") {
		route = FallbackRoute
	}
	request.Del("fallback")
	request.Set("route", new(fastjson.Arena).NewString(route))
	if invocation := request.Get("call"); invocation != nil {
		request.Del("call")
		request.Set("invocation", invocation)
	}
}

func (e *Event) complete() bool {
	switch e.Kind {
	case Stopping, Stop, Resume, Restart, End, HangUp, Token:
		return true
	case Intake, Shown:
		return e.Task != ""
	case Deliver:
		return e.Task != "" && e.Number > 0
	case Answered:
		return e.Task != "" && e.Number > 0 && e.Answer != nil
	case Sent, Foreign, Unmodelled:
		return e.Request != nil
	case Replied:
		return e.Reply != nil
	}
	return false
}

// fields gives each struct within Event the index of its fields by JSON name.
var fields = func() map[reflect.Type]map[string]int {
	all := map[reflect.Type]map[string]int{}
	var walk func(reflect.Type)
	walk = func(t reflect.Type) {
		switch t.Kind() {
		case reflect.Pointer, reflect.Slice:
			walk(t.Elem())
		case reflect.Struct:
			all[t] = map[string]int{}
			for i := range t.NumField() {
				name, _, _ := strings.Cut(t.Field(i).Tag.Get("json"), ",")
				all[t][name] = i
				walk(t.Field(i).Type)
			}
		}
	}
	walk(reflect.TypeFor[Event]())
	return all
}()

var errType = errors.New("the value has the wrong type")

// assign is stricter than encoding/json, which takes a repeated field, null and
// another letter case, and it is several times as fast.
func assign(to reflect.Value, from *fastjson.Value) error {
	switch kind, have := to.Kind(), from.Type(); {
	case kind == reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		return assign(to.Elem(), from)
	case kind == reflect.Struct && have == fastjson.TypeObject:
		return assignFields(to, from.GetObject())
	case kind == reflect.Slice && have == fastjson.TypeArray:
		items := from.GetArray()
		to.Set(reflect.MakeSlice(to.Type(), len(items), len(items)))
		for i, item := range items {
			if err := assign(to.Index(i), item); err != nil {
				return err
			}
		}
	case kind == reflect.String && have == fastjson.TypeString:
		to.SetString(string(from.GetStringBytes()))
	case kind == reflect.Bool && (have == fastjson.TypeTrue || have == fastjson.TypeFalse):
		to.SetBool(have == fastjson.TypeTrue)
	case to.CanInt():
		n, err := from.Int64()
		if err != nil || to.OverflowInt(n) {
			return errType
		}
		to.SetInt(n)
	default:
		return errType
	}
	return nil
}

func assignFields(to reflect.Value, from *fastjson.Object) (err error) {
	indexes := fields[to.Type()]
	var seen uint64
	from.Visit(func(name []byte, value *fastjson.Value) {
		switch i, known := indexes[string(name)]; {
		case err != nil:
		case !known || seen&(1<<i) != 0:
			err = fmt.Errorf("the field %.32q is unknown or repeated", name)
		default:
			seen |= 1 << i
			err = assign(to.Field(i), value)
			if err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
	})
	return err
}
