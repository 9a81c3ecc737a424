package broker

import (
	"maps"
	"slices"
	"testing"
)

func TestVariablesInAnyOrderGiveTheSameSettings(t *testing.T) {
	for _, test := range []struct {
		environment []string
		want        map[string]string
	}{
		{
			[]string{"KAFKA_CFG_BROKER_ID=1", "KAFKA_BROKER_ID=2", "KAFKA_LOG_DIRS=/a", "KAFKA_CFG_LOG_DIRS=/b"},
			map[string]string{"broker.id": "1", "log.dirs": "/b"},
		},
		{
			[]string{"KAFKA_TLS_CLIENT_AUTH=required", "KAFKA_TLS_OUT_SIDE_CLIENT_AUTH=requested"},
			map[string]string{"ssl.client.auth": "required", "listener.name.out_side.ssl.client.auth": "requested"},
		},
		{
			[]string{"KAFKA_TLS_CLIENT_AUTH=none", "KAFKA_SSL_CLIENT_AUTH=required"},
			map[string]string{"ssl.client.auth": "required"},
		},
		{
			[]string{"KAFKA_CERTIFICATE_PASSWORD=x", "KAFKA_TLS_CLIENT_AUTH=", "KAFKA_CFG_LOG_DIRS=", "KAFKA_LOG_DIRS=/a"},
			map[string]string{"certificate.password": "x", "ssl.client.auth": "required", "log.dirs": "/a"},
		},
	} {
		for range 2 {
			if got := fromEnvironment(test.environment); !maps.Equal(got, test.want) {
				t.Errorf("%q gave %v, want %v", test.environment, got, test.want)
			}
			slices.Reverse(test.environment)
		}
	}
}
