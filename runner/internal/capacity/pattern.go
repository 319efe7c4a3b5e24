package capacity

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	monthHours  = 730 // 8,760 ÷ 12
	dayMinutes  = 24 * 60
	weekMinutes = 7 * dayMinutes
)

var (
	weekdays = []string{"mon", "tue", "wed", "thu", "fri", "sat", "sun"}
	window   = regexp.MustCompile(`^(?:([a-z]+)(?:-([a-z]+))?)?\s*(?:(\d\d?)(?::([0-5]\d))?-(\d\d?)(?::([0-5]\d))?)?\s*(?:=(.*))?$`)
	errEntry = errors.New(`want a share such as 10%, or days and hours such as "mon-fri 9-17" or "02:00-02:10=50%"`)
)

// A week holds each minute's traffic as a share of the peak, from Monday 00:00.
type week [weekMinutes]float64

// profile is what the arithmetic needs of a pattern.
type profile struct {
	mean      Figure // share of the peak over all minutes
	steady    Figure // the same over minutes with traffic
	idleHours Figure // clock hours a month with no traffic
}

func readProfile(pattern string) (profile, error) {
	if strings.TrimSpace(pattern) == "" {
		missing := Figure{}.needing("pattern")
		return profile{missing, missing, missing}, nil
	}
	w, err := parsePattern(strings.ToLower(pattern))
	if err != nil {
		return profile{}, fmt.Errorf("--pattern: %w", err)
	}
	var sum, busyMinutes, idleHours float64
	for hour := range slices.Chunk(w[:], 60) {
		if slices.Max(hour) == 0 {
			idleHours++
		}
		for _, share := range hour {
			sum += share
			if share > 0 {
				busyMinutes++
			}
		}
	}
	if sum == 0 {
		return profile{}, errors.New("--pattern has no traffic at any time")
	}
	return profile{Known(sum / weekMinutes), Known(sum / busyMinutes), Known(idleHours * monthHours / (7 * 24))}, nil
}

func parsePattern(pattern string) (*week, error) {
	var shares []float64
	var windows []string
	for entry := range strings.SplitSeq(pattern, ",") {
		entry = strings.TrimSpace(entry)
		if entry == "flat" {
			entry = "1"
		}
		if entry != "" && window.MatchString(entry) {
			windows = append(windows, entry)
			continue
		}
		if _, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(entry, "%")), 64); err != nil {
			return nil, fmt.Errorf("%q: %w", entry, errEntry)
		}
		value, err := parseNumber(entry, share)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", entry, err)
		}
		shares = append(shares, value)
	}
	w := new(week)
	switch n := len(shares); n {
	case 0:
	case 1, 24, 7 * 24:
		for minute := range w {
			w[minute] = shares[minute/60%n]
		}
	default:
		return nil, fmt.Errorf("found %d shares: want 1 for all hours, 24 for a day or 168 for a week", n)
	}
	for _, entry := range windows {
		if err := w.setWindow(window.FindStringSubmatch(entry)); err != nil {
			return nil, fmt.Errorf("%q: %w", entry, err)
		}
	}
	return w, nil
}

func (w *week) setWindow(parts []string) (err error) {
	value := 1.0
	if strings.Contains(parts[0], "=") {
		value, err = parseNumber(parts[7], share)
		if err != nil {
			return err
		}
	}
	firstDay := 0
	lastDay := 6
	if parts[1] != "" {
		firstDay = slices.Index(weekdays, parts[1])
		lastDay = firstDay
		if parts[2] != "" {
			lastDay = slices.Index(weekdays, parts[2])
		}
	}
	start := 0
	end := dayMinutes
	if parts[3] != "" {
		start = minuteOfDay(parts[3], parts[4])
		end = minuteOfDay(parts[5], parts[6])
	}
	switch {
	case firstDay < 0 || lastDay < 0:
		return fmt.Errorf("want days from %s", strings.Join(weekdays, ", "))
	case start >= dayMinutes || end > dayMinutes || start == end:
		return errors.New("want two different times from 00:00 to 24:00")
	case end < start && start < 13*60 && end > 0 && parts[6] == "":
		return errors.New("hours run from 0 to 24: write 9-17 for a day, or 09:00-05:00 to run past midnight")
	case end < start:
		end += dayMinutes
	}
	for d := range (lastDay-firstDay+7)%7 + 1 {
		for minute := start; minute < end; minute++ {
			w[((firstDay+d)*dayMinutes+minute)%weekMinutes] = value
		}
	}
	return nil
}

// minuteOfDay takes digits that the pattern has matched; absent minutes are 0.
func minuteOfDay(hour, minute string) int {
	h, _ := strconv.Atoi(hour)
	m, _ := strconv.Atoi(minute)
	return h*60 + m
}
