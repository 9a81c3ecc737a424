package console

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/gregor/gregor/tools/internal/study/trace"
)

//go:embed web
var web embed.FS

const (
	// How many requests may be reading from the cluster, and changing it, at once.
	maxReads, maxChanges = 8, 8
	readPatience         = 15 * time.Second
	actionPatience       = time.Minute
	maxActionBytes       = 16 << 10
)

// requestError is the asker's fault.
type requestError string

func (e requestError) Error() string { return string(e) }

func badRequest(format string, args ...any) error {
	return requestError(fmt.Sprintf(format, args...))
}

// api answers the page. The shapes of its answers are described in web/types.js.
type api struct {
	conns          *connections
	board          *board
	playground     *playground     // Nil unless the cluster is local.
	trace          *trace.Recorder // Nil unless there is one.
	reachFlags     []string
	reads, changes slots
}

func (a *api) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, web, "web/index.html") })
	mux.Handle("GET /web/{file}", http.FileServerFS(web))
	mux.Handle("GET /api/cluster", answer(a.overview))
	mux.Handle("GET /api/group", answer(a.group))
	mux.Handle("GET /api/plan", a.reads.limit(readPatience, answer(a.plan)))
	mux.Handle("GET /api/znodes", a.reads.limit(patience, answer(a.znodes)))
	mux.Handle("GET /api/records", a.reads.limit(readPatience, answer(a.records)))
	mux.Handle("GET /api/traffic", a.reads.limit(patience, answer(a.traffic)))
	if a.playground != nil {
		mux.Handle("POST /api/actions", a.changes.limit(actionPatience, answer(a.act)))
	}
	return mux
}

// overview is what every view needs.
type overview struct {
	Source string `json:"source"`
	Traced bool   `json:"traced"`
	boardView
	Local *localView `json:"local,omitempty"`
}

func (a *api) overview(*http.Request) (overview, error) {
	view := overview{Source: a.conns.source(), Traced: a.trace != nil, boardView: a.board.view()}
	if a.playground != nil {
		view.Local = a.playground.view()
	}
	return view, nil
}

func (a *api) group(r *http.Request) (groupDetail, error) { return a.board.group(r.FormValue("name")) }

func (a *api) znodes(r *http.Request) (*znodeView, error) {
	return readTree(r.Context(), a.conns, r.FormValue("root"), r.URL.Query()["open"])
}

func (a *api) records(r *http.Request) (recordPage, error) {
	query, err := parseRecordQuery(r.URL.Query())
	if err != nil {
		return recordPage{}, err
	}
	page, err := readPage(r.Context(), a.conns, query)
	if err == nil && a.playground != nil && a.playground.cluster.Broker(page.Leader) != nil {
		page.Segments, err = a.playground.segments(page.Leader, query.TopicPartition)
	}
	return page, err
}

func (a *api) act(r *http.Request) (struct{}, error) {
	// No form can send this type, and another site's script must ask first.
	if r.Header.Get("Content-Type") != "application/json" {
		return struct{}{}, badRequest("an action is sent as application/json")
	}
	decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxActionBytes))
	decoder.DisallowUnknownFields()
	var asked action
	if err := decoder.Decode(&asked); err != nil {
		return struct{}{}, badRequest("%v", err)
	}
	return struct{}{}, a.playground.do(r.Context(), asked)
}

// answer sends a result as JSON, or an error as text.
func answer[Result any](find func(*http.Request) (Result, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		result, err := find(r)
		_, refused := errors.AsType[requestError](err)
		switch {
		case refused:
			http.Error(w, err.Error(), http.StatusBadRequest)
		case err != nil:
			http.Error(w, explain(err), http.StatusBadGateway)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(result) // It fails only when the viewer has gone.
		}
	}
}

// slots bounds how many requests of a kind run at once. The rest wait, each on one of a bounded
// number of connections.
type slots chan struct{}

func newSlots(count int) slots { return make(slots, count) }

func (s slots) limit(timeout time.Duration, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		select {
		case s <- struct{}{}:
			defer func() { <-s }()
			next.ServeHTTP(w, r.WithContext(ctx))
		case <-ctx.Done():
			http.Error(w, "the console is busy", http.StatusServiceUnavailable)
		}
	}
}

// drain waits for the requests under way, and lets no other begin.
func (s slots) drain() {
	for range cap(s) {
		s <- struct{}{}
	}
}
