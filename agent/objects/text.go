package objects

import "github.com/go-json-experiment/json"

// TextOf returns a part of an object as JSON, in which equal values are equal texts.
func TextOf[T any](value T) string {
	text, _ := json.Marshal(value, json.Deterministic(true)) // objects hold nothing that JSON lacks
	return string(text)
}
