package check

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/installation"
	"lifeboat.dev/lifeboat/internal/policy"
)

type permission = authorizationv1.ResourceAttributes

const leases = "leases.coordination.k8s.io"

// need returns a permission for each verb. The resource is written resource[.group][/subresource].
func need(namespace, resource string, verbs ...string) []permission {
	resource, subresource, _ := strings.Cut(resource, "/")
	parsed := schema.ParseGroupResource(resource)
	permissions := make([]permission, len(verbs))
	for i, verb := range verbs {
		permissions[i] = permission{Namespace: namespace, Verb: verb, Group: parsed.Group, Resource: parsed.Resource, Subresource: subresource}
	}
	return permissions
}

func needOwnLease(namespace, name string) []permission {
	permissions := need(namespace, leases, "get", "update")
	for i := range permissions {
		permissions[i].Name = name
	}
	return append(permissions, need(namespace, leases, "create")...)
}

func deschedulerNeeds(program installation.Program, p *policy.Policy) []permission {
	needs := slices.Concat(
		need("", "nodes", "get", "list", "patch"),
		need("", "pods", "get", "list", "delete"),
		need("", "pods/status", "patch"),
		need("", "pods/eviction", "create"),
		need("", "events", "create"),
		need("", "namespaces", "get"),
		need("", "persistentvolumeclaims", "get"),
		need("", "jobs.batch", "get"),
		need("", "cronjobs.batch", "get"),
		need("", "resourceclaims.resource.k8s.io", "get"),
		need("", "resourceslices.resource.k8s.io", "list"),
		need("", "resourcequotas", "list", "watch"),
		need("", "poddisruptionbudgets.policy", "list"),
		need(corev1.NamespaceNodeLease, leases, "get"),
	)
	if p != nil && p.RemovesFinalizers() {
		needs = append(needs, need("", "pods", "patch")...)
	}
	if p != nil && p.HasStockPlugins() {
		needs = slices.Concat(needs, need("", "nodes", "watch"), need("", "pods", "watch"), need("", "persistentvolumeclaims", "list", "watch"))
	}
	if program.LongRunning() {
		needs = slices.Concat(needs, need("", "nodes", "watch"), need("", "pods", "watch"))
	}
	if program.LongRunning() && watchesLeases(p) {
		needs = append(needs, need(corev1.NamespaceNodeLease, leases, "list", "watch")...)
	}
	if program.Flag("leader-elect") == "true" {
		needs = append(needs, needOwnLease(
			cmp.Or(program.Flag("leader-elect-resource-namespace"), metav1.NamespaceSystem),
			cmp.Or(program.Flag("leader-elect-resource-name"), "lifeboat-descheduler"))...)
	}
	return needs
}

// deschedulerWants are the permissions without which the descheduler still works, with more requests.
func deschedulerWants(program installation.Program) []permission {
	wants := need("", "namespaces", "list")
	if program.LongRunning() {
		for _, resource := range []string{
			"namespaces", "persistentvolumeclaims", "jobs.batch", "cronjobs.batch", "poddisruptionbudgets.policy",
			"resourceclaims.resource.k8s.io", "resourceslices.resource.k8s.io",
		} {
			wants = append(wants, need("", resource, "watch")...)
		}
		wants = append(wants, need(corev1.NamespaceNodeLease, leases, "watch")...)
	}
	return wants
}

// schedulerNeeds samples the stock roles, and lists in full what the plugin adds.
func schedulerNeeds(program installation.Program) []permission {
	return slices.Concat(
		need("", "nodes", "list", "watch"),
		need("", "pods", "get", "list", "watch"),
		need("", "pods/binding", "create"),
		need("", "pods/status", "patch"),
		need("", "storageclasses.storage.k8s.io", "list", "watch"),
		need("", "schedulingquotas.lifeboat.dev", "list", "watch"),
		need("", "schedulingquotas.lifeboat.dev/status", "patch"),
		need("", "resourcequotas", "list", "watch"),
		need(corev1.NamespaceNodeLease, leases, "get", "list", "watch"),
		needOwnLease(program.Meta.Namespace, program.Meta.Name),
	)
}

// addPermissions checks a program's service account. The policy is nil unless it is a descheduler's, and known and valid.
func (r *checks) addPermissions(ctx context.Context, c *connection.Connection, program installation.Program, p *policy.Policy) {
	name, needs, wants := program.Component+" RBAC", schedulerNeeds(program), []permission(nil)
	if program.Component == "descheduler" {
		needs, wants = deschedulerNeeds(program, p), deschedulerWants(program)
	}
	namespace, account := program.Meta.Namespace, cmp.Or(program.Pod.ServiceAccountName, "default")
	missing, err := deniedTo(ctx, c, namespace, account, needs)
	var helpful []string
	if err == nil {
		helpful, err = deniedTo(ctx, c, namespace, account, wants)
	}
	switch {
	case err != nil:
		r.add(name, unlessForbidden(err), "could not be checked: %v", err)
	case len(missing) > 0:
		r.add(name, failed, "service account %s/%s may not %s", namespace, account, strings.Join(missing, ", "))
	case len(helpful) > 0:
		r.add(name, warned, "service account %s/%s may not %s, so the descheduler makes more requests and sees changes later; upgrade the chart",
			namespace, account, strings.Join(helpful, ", "))
	default:
		r.add(name, passed, "service account %s/%s has what it needs", namespace, account)
	}
}

// deniedTo describes those of the permissions that a service account lacks.
func deniedTo(ctx context.Context, c *connection.Connection, namespace, account string, permissions []permission) (denied []string, err error) {
	for _, wanted := range permissions {
		review, err := apicall.Read(ctx, c.Caller, func(ctx context.Context) (*authorizationv1.SubjectAccessReview, error) {
			return c.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{
					User:               serviceaccount.MakeUsername(namespace, account),
					Groups:             append(serviceaccount.MakeGroupNames(namespace), user.AllAuthenticated),
					ResourceAttributes: &wanted,
				},
			}, metav1.CreateOptions{})
		})
		if err != nil {
			return nil, err
		}
		if !review.Status.Allowed && !slices.Contains(denied, describePermission(wanted)) {
			denied = append(denied, describePermission(wanted))
		}
	}
	return denied, nil
}

func describePermission(p permission) string {
	described := p.Verb + " " + path.Join(schema.GroupResource{Group: p.Group, Resource: p.Resource}.String(), p.Subresource)
	if p.Namespace != "" {
		described += " in " + p.Namespace
	}
	return described
}
