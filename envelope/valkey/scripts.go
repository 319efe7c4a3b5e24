package valkey

import (
	"context"
	"embed"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	valkeygo "github.com/valkey-io/valkey-go"
)

//go:embed lua
var sources embed.FS

// A line "--include NAME" stands for that file. Lua would build shared functions
// anew on every call, which costs as much as a command.
var include = regexp.MustCompile(`--include \w+`)

var (
	createScript   = valkeygo.NewLuaScript(source("create"))
	dispatchScript = valkeygo.NewLuaScript(source("dispatch"))
	settleScript   = valkeygo.NewLuaScript(source("settle"))
	releaseScript  = valkeygo.NewLuaScript(source("release"))
	switchScript   = valkeygo.NewLuaScript(source("switch"))
	balanceScript  = valkeygo.NewLuaScript(source("balance"))
)

func source(name string) string {
	text, err := sources.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err)
	}
	return include.ReplaceAllStringFunc(string(text), func(line string) string {
		return source(strings.TrimPrefix(line, "--include "))
	})
}

// run makes one round trip, or two if the server has yet to see the script.
func (s *Store) run(ctx context.Context, script *valkeygo.Lua, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	reply, err := script.Exec(ctx, s.client, s.keys, args).ToString()
	return reply, s.explain(err)
}

// decide is run for a decision whose answer must be heard: dropping it would
// strand a reservation or a release. Only a deadline ends the wait.
func (s *Store) decide(ctx context.Context, script *valkeygo.Lua, args ...string) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	patient := context.Background()
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < s.timeout {
		var cancel context.CancelFunc
		patient, cancel = context.WithDeadline(patient, deadline)
		defer cancel()
	}
	return s.run(patient, script, args...)
}

var scriptErrors = map[string]error{"NOALLOCATION": ErrNoAllocation, "OTHERTERMS": ErrOtherLimits, "EXISTS": ErrExists}

// explain names the allocation in an error, and translates the scripts' own.
func (s *Store) explain(err error) error {
	if err == nil {
		return nil
	}
	if reply := new(valkeygo.ValkeyError); errors.As(err, &reply) {
		if known := scriptErrors[strings.TrimPrefix(reply.Error(), "ERR ")]; known != nil {
			err = known
		}
	}
	return fmt.Errorf("valkey: %s: %w", s.keys[0], err)
}

// pack writes numbers as the scripts read them: doubles, exact up to 2^53.
func pack(numbers ...float64) string {
	data := make([]byte, 0, 8*len(numbers))
	for _, n := range numbers {
		data = binary.LittleEndian.AppendUint64(data, math.Float64bits(n))
	}
	return string(data)
}

// unpack fills numbers from the start of data, and reports whether it held enough.
func unpack(data string, numbers []float64) bool {
	if len(data) < 8*len(numbers) {
		return false
	}
	for i := range numbers {
		numbers[i] = math.Float64frombits(binary.LittleEndian.Uint64([]byte(data[8*i : 8*i+8])))
	}
	return true
}

func micros(d time.Duration) float64 { return math.Ceil(float64(d) / float64(time.Microsecond)) }

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
