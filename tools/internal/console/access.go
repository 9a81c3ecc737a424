package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// ErrExposed refuses an address that other machines could reach without a password.
var ErrExposed = errors.New("beyond loopback the console needs a password")

// contentPolicy allows the console's own files alone, and no way to turn a string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Access says where the console listens, and whom it lets in.
type Access struct {
	// Addr is host:port.
	Addr string
	// Password, unless empty, is asked for by basic authentication, under any user name.
	Password string
	// WaivePassword allows an Addr beyond loopback without a Password.
	WaivePassword bool
	// Hosts are the names that browsers may use, besides localhost and the one in Addr.
	Hosts []string
}

// Validate reports what Listen would refuse.
func (a Access) Validate() error {
	host, _, err := net.SplitHostPort(a.Addr)
	switch {
	case err != nil:
		return fmt.Errorf("%q is not host:port", a.Addr)
	case !isLoopback(host) && a.Password == "" && !a.WaivePassword:
		return fmt.Errorf("%s: %w", a.Addr, ErrExposed)
	}
	return nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func hostname(hostPort string) string { return (&url.URL{Host: hostPort}).Hostname() }

func (a Access) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		switch {
		case !a.knowsHost(hostname(r.Host)):
			http.Error(w, "the console is not known by this name; add it with --allowed-host", http.StatusForbidden)
		case fromAnotherSite(r):
			http.Error(w, "the console does not answer other sites' pages", http.StatusForbidden)
		case !a.admits(r):
			header.Set("WWW-Authenticate", `Basic realm="Gregor console", charset="UTF-8"`)
			http.Error(w, "the console needs its password", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// knowsHost defeats DNS rebinding, where a stranger's name is pointed at this machine. That takes
// a name, so a console on the network may be called by any address.
func (a Access) knowsHost(host string) bool {
	own := hostname(a.Addr)
	if _, err := netip.ParseAddr(host); isLoopback(host) || err == nil && !isLoopback(own) {
		return true
	}
	isHost := func(known string) bool { return strings.EqualFold(hostname(known), host) }
	return host != "" && (isHost(a.Addr) || slices.ContainsFunc(a.Hosts, isHost))
}

// fromAnotherSite lets a link elsewhere lead to the page, and nothing more.
func fromAnotherSite(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" {
		return !strings.EqualFold(origin, "http://"+r.Host) && !strings.EqualFold(origin, "https://"+r.Host)
	}
	site := r.Header.Get("Sec-Fetch-Site")
	return r.URL.Path != "/" && (site == "cross-site" || site == "same-site")
}

func (a Access) admits(r *http.Request) bool {
	_, password, _ := r.BasicAuth()
	given, wanted := sha256.Sum256([]byte(password)), sha256.Sum256([]byte(a.Password))
	return a.Password == "" || subtle.ConstantTimeCompare(given[:], wanted[:]) == 1
}
