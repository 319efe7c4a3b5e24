package wire_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

const savedHeader = `{"format":"cutoff-wire","version":1}` + "\n"

// setAll sets every field by reflection, so that a new kind of field must be readable too.
func setAll(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		setAll(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		setAll(v.Index(0))
	case reflect.Struct:
		for i := range v.NumField() {
			setAll(v.Field(i))
		}
	case reflect.String:
		v.SetString("<a>\n\"😀")
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.SetInt(7)
	}
}

func TestReadGivesBackEveryField(t *testing.T) {
	var want, got wire.Event
	setAll(reflect.ValueOf(&want).Elem())
	want.Kind = wire.Sent
	line, _ := json.Marshal(want)
	data := fmt.Appendf(nil, "%s\r\n\r\n%s\r\n", `{"format":"cutoff-wire","version":2,"terms":{"calls":1}}`, line)
	var at int
	header, err := wire.Read("f", bytes.NewReader(data), func(e *wire.Event, line int) error {
		got, at = *e, line
		return nil
	})
	if err != nil || at != 3 || !reflect.DeepEqual(got, want) || !json.Valid(header.Terms) {
		t.Fatalf("got %+v on line %d under %s, error %v", got, at, header.Terms, err)
	}
}

func TestReadRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"":                                                     "f:1: the wire log is empty",
		`{"atNs":0,"kind":"end"}`:                              "f:1: not a wire log",
		`{"format":"cutoff-wire","version":3}`:                 "f:1: wire log version 3",
		savedHeader + savedHeader:                              `f:2: damaged event: the field "format"`,
		savedHeader + `{"atNs":0,"kind":"en`:                   "f:2: damaged event: it is not valid JSON",
		savedHeader + `{"kind":"end"}`:                         "f:2: damaged event: kind",
		savedHeader + `{"atNs":0,"kind":"send"}`:               "f:2: damaged event: kind",
		savedHeader + `{"atNs":0,"kind":"nap"}`:                "f:2: damaged event: kind",
		savedHeader + `{"atNs":0,"atNs":1,"kind":"end"}`:       "f:2: damaged event: the field",
		savedHeader + `{"atNs":0.5,"kind":"end"}`:              "f:2: damaged event: atNs: the value",
		savedHeader + `{"atNs":0,"kind":"reply","reply":null}`: "f:2: damaged event: reply: the value",
		savedHeader + strings.Repeat("x", 1<<20):               "f:2: the line is longer",
	} {
		if _, err := wire.Read("f", strings.NewReader(text), func(*wire.Event, int) error { return nil }); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %s", text, err, want)
		}
	}
}
