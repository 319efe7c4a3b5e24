package script

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

func checkErrorKind(kind string, others ...string) error {
	_, native := wire.Errors[kind]
	if status, err := strconv.Atoi(kind); native || kind == wire.Reset || slices.Contains(others, kind) ||
		err == nil && status >= 400 && status <= 599 && len(kind) == 3 {
		return nil
	}
	return unknown("kind of reply", kind,
		slices.Concat(others, slices.Sorted(maps.Keys(wire.Errors)), []string{wire.Reset, "a status from 400 to 599"}))
}

func (s *session) reply(a arguments) error {
	kind := a.words[1]
	if err := checkErrorKind(kind, bedrock.KindOK, bedrock.KindSilence); err != nil {
		return err
	}
	inapplicable := []string{"output", "text", "stopReason", "firstToken", "pause", "end", "headers"}
	switch kind {
	case bedrock.KindOK:
		inapplicable = []string{"retryAfter"}
		if _, isException := wire.Errors[a.options["end"]]; !isException {
			inapplicable = append(inapplicable, "message")
		}
	case bedrock.KindReset:
		inapplicable = append(inapplicable, "retryAfter", "message")
	case bedrock.KindSilence:
		inapplicable = append(inapplicable, "retryAfter", "message", "after")
	}
	for _, name := range inapplicable {
		if _, given := a.options[name]; given {
			return fmt.Errorf("%s= does not apply to %s", name, kind)
		}
	}

	r := &queuedReply{line: s.line, optional: orElse(option(a, "optional", strconv.ParseBool), false),
		Reply: bedrock.Reply{
			Task: a.words[0], Kind: kind, Times: bedrock.Forever,
			After:      option(a, "after", parseDuration),
			Output:     option(a, "output", parseCount(0, maxTokens)),
			Text:       option(a, "text", parseText),
			RetryAfter: orElse(option(a, "retryAfter", parseDuration), 0),
			Route:      orElse(option(a, "route", s.parseRoute), ""),
			StopReason: a.options["stopReason"], Message: a.options["message"],
			Shape: shapeOf(a),
		}}
	if a.options["times"] != "any" {
		r.Times = int(orElse(option(a, "times", parseCount(1, maxTasks*10)), 1))
	}
	if err := a.err(); err != nil {
		return err
	}
	if err := checkShape(&r.Reply); err != nil {
		return err
	}
	s.replies = append(s.replies, r)
	if s.rig != nil {
		s.rig.Bedrock.Queue(&r.Reply)
	}
	return nil
}

func shapeOf(a arguments) bedrock.Shape {
	among := func(what string, known ...string) func(string) (string, error) {
		return func(word string) (string, error) {
			if !slices.Contains(known, word) {
				return "", unknown(what, word, known)
			}
			return word, nil
		}
	}
	shape := bedrock.Shape{
		NoText:  a.options["firstToken"] == none,
		Pause:   orElse(option(a, "pause", parseDuration), 0),
		End:     orElse(option(a, "end", among("ending", bedrock.Endings...)), ""),
		Headers: orElse(option(a, "headers", among("value", bedrock.HeadersEarly, bedrock.HeadersLate)), ""),
	}
	if !shape.NoText {
		shape.FirstToken = option(a, "firstToken", parseDuration)
	}
	return shape
}

func checkShape(r *bedrock.Reply) error {
	resumes := orElse(r.FirstToken, 0) + r.Pause
	switch {
	case r.NoText && r.End == "":
		return errors.New("firstToken=none needs end=, since a whole stream has text")
	case r.NoText && r.Pause > 0:
		return errors.New("pause= follows the first text, and firstToken=none has none")
	case r.End != "" && r.StopReason != "":
		return errors.New("stopReason= cannot go with end=, since a stream that fails has none")
	case r.After != nil && resumes > *r.After:
		return fmt.Errorf("firstToken= and pause= come to %v, but after=%v is the stream's end", resumes, *r.After)
	}
	return nil
}

func (s *session) parseRoute(name string) (string, error) {
	routes := s.charter.RouteNames()
	if !slices.Contains(routes, name) {
		return "", unknown("route", name, routes)
	}
	return name, nil
}
