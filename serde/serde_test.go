package serde_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gregor/gregor/serde"
)

type order struct {
	ID int `json:"id"`
}

func wantRoundTrip[T any](t *testing.T, both interface {
	serde.Serializer[T]
	serde.Deserializer[T]
}, value T, data []byte) {
	t.Helper()
	written, err := both.Serialize(value)
	if diff := cmp.Diff(data, written); err != nil || diff != "" {
		t.Errorf("Serialize(%v): %v\n%s", value, err, diff)
	}
	read, err := both.Deserialize(data)
	if diff := cmp.Diff(value, read); err != nil || diff != "" {
		t.Errorf("Deserialize(%q): %v\n%s", data, err, diff)
	}
}

func TestNullAndEmptyStayApart(t *testing.T) {
	wantRoundTrip(t, serde.Bytes{}, []byte(nil), nil)
	wantRoundTrip(t, serde.Bytes{}, []byte{}, []byte{})
	wantRoundTrip(t, serde.String{}, "", []byte{})
	wantRoundTrip(t, serde.String{}, "héllo", []byte("héllo"))
	wantRoundTrip(t, serde.JSON[*order]{}, (*order)(nil), nil)
	wantRoundTrip(t, serde.JSON[*order]{}, &order{ID: 7}, []byte(`{"id":7}`))
}

func TestJSONReportsWhatItCannotCarry(t *testing.T) {
	if data, err := (serde.JSON[chan int]{}).Serialize(make(chan int)); err == nil {
		t.Errorf("a channel became %q", data)
	}
	for _, text := range []string{"", "{", `{"id":"seven"}`} {
		if value, err := (serde.JSON[order]{}).Deserialize(append([]byte{}, text...)); err == nil {
			t.Errorf("%q became %v", text, value)
		}
	}
}
