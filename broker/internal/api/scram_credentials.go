package api

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/security"
	"github.com/gregor/gregor/internal/cluster/clients"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// describeSCRAMCredentials tells users' mechanisms and iterations, and no more. No users means all.
func (h *Handler) describeSCRAMCredentials(c *call, req *kmsg.DescribeUserSCRAMCredentialsRequest) *kmsg.DescribeUserSCRAMCredentialsResponse {
	configs, failure := h.readClients(c)
	resp := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
	resp.ErrorCode, resp.ErrorMessage = h.code(failure), message(failure)
	users := req.Users
	if len(users) == 0 {
		for _, entity := range configs.Entities() {
			if entity == clients.User(entity.User.Text) && len(credentialsIn(configs[entity])) > 0 {
				users = append(users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: entity.User.Text})
			}
		}
	}
	repeats := refuseRepeats(users, func(u kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return u.Name })
	seen := onceEach[string]{}
	for i, user := range users {
		result, err := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: user.Name}, failure
		switch credentials := credentialsIn(configs[clients.User(user.Name)]); {
		case !seen.isNew(user.Name):
			continue
		case err != nil:
		case repeats[i] != nil:
			err = kafka.Refuse(kerr.DuplicateResource, "%v", errRepeated)
		case len(credentials) == 0:
			err = kafka.Refuse(kerr.ResourceNotFound, "user %q has no SCRAM credential", user.Name)
		default:
			result.CredentialInfos = credentials
		}
		result.ErrorCode, result.ErrorMessage = h.code(err), message(err)
		resp.Results = append(resp.Results, result)
	}
	return resp
}

func credentialsIn(config map[string]string) (found []kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo) {
	for _, number := range slices.Sorted(maps.Keys(clients.Mechanisms)) {
		if credential, err := security.ParseCredential(config[string(clients.Mechanisms[number])]); err == nil {
			found = append(found, kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: number, Iterations: int32(credential.Iters)})
		}
	}
	return found
}

// credentialChanges is what a request asks for one user. It is done whole or not at all.
type credentialChanges struct {
	// byMechanism has the new credentials. An empty one is to be deleted.
	byMechanism map[security.Mechanism]string
	err         error
}

func (u *credentialChanges) add(user string, number int8, credential func(security.Mechanism) (string, error)) {
	mechanism, known := clients.Mechanisms[number]
	switch _, repeated := u.byMechanism[mechanism]; {
	case u.err != nil:
	case user == "":
		u.err = kafka.Refuse(kerr.UnacceptableCredential, "the user's name is empty")
	case !known:
		u.err = kafka.Refuse(kerr.UnsupportedSaslMechanism, "there is no SCRAM mechanism %d", number)
	case repeated:
		u.err = kafka.Refuse(kerr.DuplicateResource, "the request changes the user's %s twice", mechanism)
	default:
		u.byMechanism[mechanism], u.err = credential(mechanism)
	}
}

func (u *credentialChanges) apply(config map[string]string) error {
	for mechanism, credential := range u.byMechanism {
		switch _, had := config[string(mechanism)]; {
		case credential != "":
			config[string(mechanism)] = credential
		case had:
			delete(config, string(mechanism))
		default:
			return kafka.Refuse(kerr.ResourceNotFound, "the user has no %s", mechanism)
		}
	}
	return nil
}

func changesByUser(req *kmsg.AlterUserSCRAMCredentialsRequest) map[string]*credentialChanges {
	changes := map[string]*credentialChanges{}
	of := func(user string) *credentialChanges {
		if changes[user] == nil {
			changes[user] = &credentialChanges{byMechanism: map[security.Mechanism]string{}}
		}
		return changes[user]
	}
	for _, d := range req.Deletions {
		of(d.Name).add(d.Name, d.Mechanism, func(security.Mechanism) (string, error) { return "", nil })
	}
	for _, u := range req.Upsertions {
		of(u.Name).add(u.Name, u.Mechanism, func(mechanism security.Mechanism) (string, error) {
			return clients.Password{Mechanism: mechanism, Iterations: int(u.Iterations), Salt: u.Salt, Salted: u.SaltedPassword}.Credential()
		})
	}
	return changes
}

func (h *Handler) alterSCRAMCredentials(c *call, req *kmsg.AlterUserSCRAMCredentialsRequest) *kmsg.AlterUserSCRAMCredentialsResponse {
	changes, refusal := changesByUser(req), h.checkCredentialsRequest(c)
	users := slices.Sorted(maps.Keys(changes))
	errs := make([]error, len(users))
	for i, user := range users {
		errs[i] = cmp.Or(refusal, changes[user].err)
	}
	h.administerEach(c, errs, func(ctx context.Context, conn *zkmeta.Conn, i int) error {
		return clients.Edit(ctx, conn, clients.User(users[i]), changes[users[i]].apply)
	})
	resp := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	for i, user := range users {
		resp.Results = append(resp.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{User: user, ErrorCode: h.code(errs[i]), ErrorMessage: message(errs[i])})
	}
	return resp
}

// checkCredentialsRequest is stricter than Kafka, where without ACLs any client can set a broker's password and log in as one.
func (h *Handler) checkCredentialsRequest(c *call) error {
	if c.acls != nil || c.isBroker() || c.policy.IsSuperUser(c.principal) {
		return c.checkCluster()
	}
	return kafka.Refuse(kerr.ClusterAuthorizationFailed, "without an authorizer, only brokers and super.users may change credentials, and %q is neither", "User:"+c.user())
}
