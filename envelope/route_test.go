package envelope_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
)

func TestTheRouteHasTheHighestCeiling(t *testing.T) {
	// Each send is given as its ceiling on the wire, that in the ledger, and its reservation.
	for _, c := range []struct {
		asked         *int32
		ending, sends string
	}{
		{nil, "accepted", "[1000 1000 5010 500 500 1010]"},
		{new(int32(1000)), "accepted", "[1000 1000 5010 500 500 1010]"},
		{new(int32(700)), "accepted", "[700 700 3510 500 500 1010]"},
		{new(int32(1)), "accepted", "[1 1 15 1 1 12]"},
		{new(int32(1001)), "declined binding", "[]"},
		{new(int32(0)), "declined binding", "[]"},
		{new(int32(-1)), "declined binding", "[]"},
	} {
		bubble(t, func(t *testing.T, b *bench) {
			other := envelope.Route{Region: "us-east-1", Model: "other", MaxTokens: 500, Burndown: 2, Tier: "default"}
			b.config.Fallback = &envelope.Fallback{Route: other, After: 1}
			var sends []any
			b.serve = func(n int, r *http.Request) (*http.Response, error) {
				var body struct{ InferenceConfig struct{ MaxTokens int } }
				if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
					return nil, err
				}
				recorded := b.all(ledger.Dispatch)[n-1].Request
				sends = append(sends, body.InferenceConfig.MaxTokens, recorded.MaxTokens, recorded.Reserved)
				if n == 1 {
					return throttle()
				}
				return respond(200, goodBody)
			}
			capped := task("t")
			capped.InputTokens = 10
			capped.Input.InferenceConfig = &types.InferenceConfiguration{MaxTokens: c.asked}
			_ = wantEnding(t, b.open(t), capped, c.ending)
			if got := fmt.Sprint(sends); got != c.sends {
				t.Errorf("got %s, want %s", got, c.sends)
			}
		})
	}
}
