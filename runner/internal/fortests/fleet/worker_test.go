package fleet_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/envelope/valkey"
	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

const (
	// workerEnv turns the test binary into a worker, and holds its setup.
	workerEnv   = "CUTOFF_TEST_WORKER"
	allocation  = "batch"
	inputTokens = 2000
	// patience keeps a busy machine from looking like a fault.
	patience = 30 * time.Second
)

type setup struct {
	Config                  envelope.Config
	Store, Endpoint, Ledger string
}

// outcome is a worker's line of output for one task. With no task, it says that the worker is ready.
type outcome struct {
	Task            string
	Disposition     ledger.Disposition
	Reason          ledger.Reason
	AlreadyReleased bool
}

func TestMain(m *testing.M) {
	text := os.Getenv(workerEnv)
	if text == "" {
		os.Exit(m.Run())
	}
	if err := work(text); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// work runs a task for each line of input, which is its ID.
func work(text string) error {
	var s setup
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return err
	}
	store, err := valkey.Dial(s.Store, allocation, valkey.Options{Timeout: patience})
	if err != nil {
		return err
	}
	defer store.Close()
	file, err := os.Create(s.Ledger)
	if err != nil {
		return err
	}
	e, err := envelope.New(aws.Config{
		Region: s.Config.Route.Region, BaseEndpoint: &s.Endpoint, Credentials: credentials.NewStaticCredentialsProvider("fake", "fake", ""),
	}, s.Config, envelope.Options{Store: store, Ledger: ledger.NewWriter(file)})
	if err != nil {
		return err
	}

	report := func(o outcome) { _ = json.NewEncoder(os.Stdout).Encode(o) }
	report(outcome{})
	var tasks sync.WaitGroup
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		id := lines.Text()
		tasks.Go(func() {
			input := baseline.Input(wire.Prompt(id, inputTokens, false))
			result, err := e.Do(context.Background(), envelope.Task{ID: id, Intake: time.Now(), Input: input, InputTokens: inputTokens})
			report(outcome{id, result.Disposition, result.Reason, errors.Is(err, envelope.ErrAlreadyReleased)})
		})
	}
	err = e.Close()
	tasks.Wait()
	return errors.Join(err, file.Close())
}
