package bedrock

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// shortestVector is the least that any of the models gives.
const shortestVector = 256

// drawVectors gives each text one that is random, and of about unit length.
func (x *exchange) drawVectors() {
	random := rand.New(&x.random)
	for range x.request.vectors.texts {
		vector := make([]float32, x.request.vectors.length)
		for i := range vector {
			vector[i] = float32(random.NormFloat64() / math.Sqrt(float64(len(vector))))
		}
		x.content.vectors = append(x.content.vectors, vector)
	}
}

// HasStrayVector reports whether a text lists a vector that follows from none of those given to the task.
func (b *Bedrock) HasStrayVector(task, text string) bool {
	var given [][]float32
	b.mu.Lock()
	if t := b.tasks[task]; t != nil {
		given = t.vectors
	}
	b.mu.Unlock()
	for list := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '[' || r == ']' }) {
		found := numbersIn(list)
		follows := func(vector []float32) bool { return alike(found, vector) }
		if len(found) >= shortestVector && !slices.ContainsFunc(given, follows) {
			return true
		}
	}
	return false
}

// numbersIn gives none if the list has anything else.
func numbersIn(list string) (numbers []float64) {
	for field := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		number, err := strconv.ParseFloat(field, 64)
		if err != nil {
			return nil
		}
		numbers = append(numbers, number)
	}
	return numbers
}

// alike holds for a vector that was rounded, scaled, shortened, or averaged with a few others.
func alike(found []float64, given []float32) bool {
	length := min(len(found), len(given))
	var product, foundSquares, givenSquares float64
	for i := range length {
		product += found[i] * float64(given[i])
		foundSquares += found[i] * found[i]
		givenSquares += float64(given[i] * given[i])
	}
	// The cosine of unrelated vectors has a standard deviation of 1/√length.
	const deviations = 4
	return product/math.Sqrt(foundSquares*givenSquares) > deviations/math.Sqrt(float64(length))
}
