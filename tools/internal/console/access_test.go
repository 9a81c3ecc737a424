package console

import (
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/testenv"
)

// guarded is a local console without a cluster, which is called without a network.
func guarded(t *testing.T, access Access) http.Handler {
	a := &api{conns: &connections{}, board: newBoard(testenv.Logger(t), time.Now), reads: newSlots(1), changes: newSlots(1)}
	a.playground = &playground{cluster: &localcluster.Cluster{}, conns: a.conns, board: a.board}
	return access.guard(a.routes())
}

func respond(handler http.Handler, r *http.Request) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, r)
	return response
}

func TestBeyondLoopbackItNeedsAPasswordOrAWaiver(t *testing.T) {
	for _, addr := range []string{"127.0.0.1:9000", "127.8.8.8:0", "[::1]:9000", "LocalHost:9000"} {
		testenv.Must(t, Access{Addr: addr}.Validate())
	}
	for _, addr := range []string{":9000", "0.0.0.0:9000", "[::]:9000", "192.0.2.1:9000", "localhost.example:9000"} {
		if err := (Access{Addr: addr}).Validate(); !errors.Is(err, ErrExposed) {
			t.Errorf("%s: %v", addr, err)
		}
		testenv.Must(t, Access{Addr: addr, Password: "secret"}.Validate())
		testenv.Must(t, Access{Addr: addr, WaivePassword: true}.Validate())
	}
	// No socket could take this port, so nothing is opened even if the refusal is missing.
	if _, err := Listen(Access{Addr: "0.0.0.0:99999"}); !errors.Is(err, ErrExposed) {
		t.Errorf("Listen: %v", err)
	}
	testenv.WantError(t, Access{Addr: "9000"}.Validate(), "not host:port")
}

func TestOnlyKnownHostsAreAnswered(t *testing.T) {
	loopback := guarded(t, Access{Addr: "127.0.0.1:9000"})
	exposed := guarded(t, Access{Addr: ":9000", WaivePassword: true, Hosts: []string{"kafka.example"}})
	for host, want := range map[string][2]int{
		"localhost:9000":         {200, 200},
		"localhost:8080":         {200, 200}, // Through a forwarded port.
		"127.0.0.1:9000":         {200, 200},
		"[::1]:9000":             {200, 200},
		"192.0.2.1:9000":         {403, 200},
		"Kafka.Example":          {403, 200},
		"rebound.example:9000":   {403, 403},
		"localhost.example:9000": {403, 403},
		"127.0.0.1.example":      {403, 403},
		"":                       {403, 403},
	} {
		for _, path := range []string{"/", "/api/cluster"} {
			r := httptest.NewRequest(http.MethodGet, path, nil)
			r.Host = host
			if got := [2]int{respond(loopback, r).Code, respond(exposed, r).Code}; got != want {
				t.Errorf("%s with Host %q: %v, want %v", path, host, got, want)
			}
		}
	}
}

func TestOnlyItsOwnPageCanActAndOnlyByPost(t *testing.T) {
	const crash, reached = `{"do":"crash","broker":7}`, "there is no broker 7"
	handler := guarded(t, Access{Addr: "127.0.0.1:9000"})
	for _, c := range []struct{ method, header, value, body, want string }{
		{"POST", "Origin", "http://localhost:9000", crash, reached},
		{"POST", "Sec-Fetch-Site", "same-origin", crash, reached},
		{"POST", "Origin", "http://other.example", crash, "other sites"},
		{"POST", "Origin", "http://localhost:9001", crash, "other sites"},
		{"POST", "Origin", "null", crash, "other sites"},
		{"POST", "Sec-Fetch-Site", "cross-site", crash, "other sites"},
		{"POST", "Sec-Fetch-Site", "same-site", crash, "other sites"},
		{"POST", "Content-Type", "text/plain", crash, "application/json"},
		{"GET", "Origin", "", crash, "Method Not Allowed"},
		{"HEAD", "Origin", "", crash, "Method Not Allowed"},
		{"PUT", "Origin", "", crash, "Method Not Allowed"},
		{"POST", "Origin", "", `{"do":"explode"}`, `no action "explode"`},
		{"POST", "Origin", "", `{"do":"crash","brokers":7}`, "unknown field"},
		{"POST", "Origin", "", `{"do":"` + strings.Repeat("x", maxActionBytes) + `"}`, "too large"},
		{"POST", "Origin", "", `{"do":"send","topic":"haha","count":10001}`, "1 to 10000"},
		{"POST", "Origin", "", `{"do":"create-topic","topic":"../x","count":1}`, "contains '/'"},
		{"POST", "Origin", "", `{"do":"create-topic","topic":"x","count":1,"replicas":-1}`, "at least 1 replica"},
		{"POST", "Origin", "", `{"do":"add-consumer","topic":"haha","group":"g"}`, "membership"},
		{"POST", "Origin", "", `{"do":"remove-consumer","consumer":"c1"}`, "no consumer"},
	} {
		r := httptest.NewRequest(c.method, "http://localhost:9000/api/actions", strings.NewReader(c.body))
		r.Header.Set("Content-Type", "application/json")
		r.Header.Set(c.header, c.value)
		if got := respond(handler, r); got.Code/100 != 4 || !strings.Contains(got.Body.String(), c.want) {
			t.Errorf("%s with %s %q: %d %s, want %q", c.method, c.header, c.value, got.Code, got.Body, c.want)
		}
	}
}

func TestALinkElsewhereOpensThePageAndNothingElse(t *testing.T) {
	for path, want := range map[string]int{"/": 200, "/api/cluster": 403, "/web/main.js": 403} {
		r := httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil)
		r.Header.Set("Sec-Fetch-Site", "cross-site")
		got := respond(guarded(t, Access{Addr: "127.0.0.1:9000"}), r)
		if got.Code != want {
			t.Errorf("%s: %d, want %d", path, got.Code, want)
		}
		testenv.WantPhrases(t, got.Header().Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	}
}

func TestThePasswordGuardsEveryRoute(t *testing.T) {
	handler := guarded(t, Access{Addr: ":9000", Password: "secret", WaivePassword: true})
	for _, route := range []string{"GET /", "GET /web/main.js", "GET /api/cluster", "GET /api/records", "POST /api/actions"} {
		method, path, _ := strings.Cut(route, " ")
		for _, password := range []string{"", "secre", "secrets", "secret"} {
			r := httptest.NewRequest(method, "http://localhost"+path, nil)
			if password != "" {
				r.SetBasicAuth("anyone", password)
			}
			if code := respond(handler, r).Code; (code == http.StatusUnauthorized) != (password != "secret") {
				t.Errorf("%s with %q: %d", route, password, code)
			}
		}
	}
}

func TestThePageParsesNoMarkupAndNamesNoOtherSite(t *testing.T) {
	forbidden := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|DOMParser|\beval\(|https?://[^'"]*`)
	files, err := fs.Glob(web, "web/*")
	testenv.Must(t, err)
	for _, name := range files {
		content, err := web.ReadFile(name)
		testenv.Must(t, err)
		for _, found := range forbidden.FindAllString(string(content), -1) {
			if found != "http://www.w3.org/2000/svg" { // A namespace, which is never fetched.
				t.Errorf("%s has %s", name, found)
			}
		}
	}
}

func FuzzRecordQuery(f *testing.F) {
	f.Add("topic=haha&partition=1&offset=20")
	f.Add("topic=..&partition=2147483648&time=-1")
	f.Fuzz(func(t *testing.T, text string) {
		values, _ := url.ParseQuery(text) // Like a request's, it keeps the pairs that make sense.
		query, err := parseRecordQuery(values)
		if err == nil && (query.Partition < 0 || query.Offset < 0 || query.Time < -1 || kafka.ValidateTopic(query.Topic) != nil) {
			t.Errorf("accepted %+v", query)
		}
	})
}
