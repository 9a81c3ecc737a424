package quota

import (
	"fmt"
	"testing"
	"time"

	"github.com/gregor/gregor/internal/cluster/clients"
	"github.com/gregor/gregor/test/testenv"
)

const produce = clients.ProducerByteRate

func TestTheMostSpecificQuotaApplies(t *testing.T) {
	alice, app, all := clients.Name{Text: "alice"}, clients.Name{Text: "app"}, clients.Default
	order := []clients.Entity{
		{User: alice, Client: app}, {User: alice, Client: all}, {User: alice},
		{User: all, Client: app}, {User: all, Client: all}, {User: all}, {Client: app}, {Client: all},
	}
	var l Limiter
	for first := range order {
		configs := clients.Configs{}
		for i := first; i < len(order); i++ {
			configs[order[i]] = map[string]string{produce: fmt.Sprint(i + 1)}
		}
		l.Set(configs)
		account := l.Account(produce, "alice", "app")
		testenv.WantEqual(t, "the rate", account.rate, float64(first+1))
		testenv.WantEqual(t, "whether another user shares it", l.Account(produce, "bob", "app") == account, !order[first].User.IsSet())
		testenv.WantEqual(t, "whether another client id shares it", l.Account(produce, "alice", "other") == account, !order[first].Client.IsSet())
		testenv.WantEqual(t, "whether fetching is limited", l.Account(clients.ConsumerByteRate, "alice", "app").Limited(), false)
	}
	testenv.WantEqual(t, "what is ignored", l.Set(clients.Configs{{Client: app}: {"request_percentage": "5"}}), []string{"request_percentage=5 of /config/clients/app"})
}

func TestAClientThatWaitsGetsItsQuotaAndABurst(t *testing.T) {
	var l Limiter
	l.Set(clients.Configs{{Client: clients.Default}: {produce: "1000"}})
	account, began := l.Account(produce, "u", "c"), time.Unix(1000, 0)
	now := began
	for range 200 {
		now = now.Add(l.Charge(account, 500, now))
	}
	testenv.WantEqual(t, "the time for 100,000 bytes", now.Sub(began), 90*time.Second)
	testenv.WantEqual(t, "the wait after a long rest", l.Charge(account, 11_000, now.Add(time.Hour)), time.Second)

	for i := range maxAccounts + 1000 {
		l.Charge(l.Account(produce, "u", fmt.Sprint(i)), 1, now)
	}
	testenv.WantEqual(t, "the accounts, with the shared one", len(l.balances), maxAccounts+1)
}
