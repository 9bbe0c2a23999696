package accounts

import (
	"bytes"
	_ "embed" // for the template
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/triplane-run/triplane/internal/bus"
)

// The accounts that every deployment has.
const (
	// Services holds the streams, and every service but the executor.
	Services = "services"
	// Executors is apart because the server writes an answer to whatever reply subject a user names, with no
	// regard to that user's rights. Only an account confines that.
	Executors = "executors"
	// System is the server's own.
	System = "system"
)

// Provisioner is the user that may do anything in Services, and makes the tenants' streams.
const Provisioner = "provision"

// Users lists those that belong to no tenant.
func Users() []string { return append(slices.Sorted(maps.Keys(services)), Provisioner, System) }

// maxConsumers bounds the consumers of each of a tenant's streams, and with that the state that it can store.
const maxConsumers = 256

type account struct {
	Name      string
	JetStream string
	// Limited is set for a tenant's.
	Limited bool
	Users   []user
	Exports []*export
	Imports []crossing
}

type user struct {
	Name, Key string
	*Rights
}

type export struct {
	Kind, Subject string
	Accounts      []string
}

// crossing is a subject of one account, known in another As something.
type crossing struct {
	Kind, From, Subject, As string
}

// A service takes messages from the account that imports it, and may answer. A stream gives messages.
const (
	service = "service"
	stream  = "stream"
)

func (a *account) imports(kind string, from *account, subject, as string) {
	a.Imports = append(a.Imports, crossing{kind, from.Name, subject, as})
	i := slices.IndexFunc(from.Exports, func(e *export) bool { return e.Kind == kind && e.Subject == subject })
	if i < 0 {
		i, from.Exports = len(from.Exports), append(from.Exports, &export{Kind: kind, Subject: subject})
	}
	from.Exports[i].Accounts = append(from.Exports[i].Accounts, a.Name)
}

//go:embed accounts.conf.tmpl
var configText string

func configTemplate() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{"list": list}).Parse(configText))
}

func list(items []string, separator string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = strconv.Quote(item)
	}
	return strings.Join(quoted, separator)
}

// Config returns the accounts part of a server's config. It takes the public key of each of Users, and of each
// tenant's user under the name of its account.
func Config(tenants []string, keys map[string]string) ([]byte, error) {
	trusted := &account{Name: Services, JetStream: "enabled", Users: []user{{Name: Provisioner, Key: keys[Provisioner]}}}
	executors := &account{Name: Executors}
	for _, name := range slices.Sorted(maps.Keys(services)) {
		home := trusted
		if name == executor {
			home = executors
		}
		home.Users = append(home.Users, user{name, keys[name], new(RightsOf(name, tenants))})
	}
	for _, subject := range services[executor].sends {
		executors.imports(service, trusted, subject, "")
	}
	for _, subject := range services[executor].hears {
		trusted.imports(service, executors, subject, "")
	}
	executors.imports(service, trusted, api+leasesInfo, bus.ImportedAPI+"."+leasesInfo)
	executors.imports(stream, trusted, bus.InboxOf(executor)+".>", "") // verdicts

	all := []*account{trusted, executors, {Name: System, Users: []user{{Name: System, Key: keys[System]}}}}
	for _, audience := range bus.AudiencesOf(tenants...) {
		all = append(all, tenantAccount(audience, keys[audience.Account()], trusted))
	}
	var text bytes.Buffer
	err := configTemplate().Execute(&text, all)
	return text.Bytes(), err
}

func tenantAccount(audience bus.Audience, key string, trusted *account) *account {
	mirrors := audience.Mirrors()
	a := &account{
		Name: audience.Account(), Limited: true, Users: []user{{audience.Role, key, new(rightsOf(audience))}},
		JetStream: "{max_streams: " + strconv.Itoa(len(mirrors)) + ", max_consumers: " + strconv.Itoa(maxConsumers) + ", max_ack_pending: 20000}",
	}
	if audience.Role == bus.Producer {
		a.imports(service, trusted, "triplane.submit."+audience.Tenant, "")
		a.imports(stream, trusted, "triplane.reply."+audience.Tenant+".>", "")
	}
	// The server fills a mirror through a consumer, and holds that to the filter that ends this subject.
	for _, mirror := range mirrors {
		create := "CONSUMER.CREATE." + mirror.Sources[0].Name + ".*." + mirror.Sources[0].FilterSubject
		a.imports(service, trusted, api+create, bus.ImportedAPI+"."+create)
	}
	a.imports(stream, trusted, audience.Feed()+".>", "")
	a.imports(service, trusted, "$JS.FC.>", "")
	trusted.imports(service, a, api+"STREAM.>", audience.API()+".STREAM.>")
	return a
}
