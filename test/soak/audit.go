package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

const (
	// The descheduler has a service account, so that the audit log can tell its requests from all others.
	deschedulerAccount = "lifeboat-descheduler"
	deschedulerUser    = "system:serviceaccount:" + metav1.NamespaceSystem + ":" + deschedulerAccount
)

// auditPolicy logs the descheduler's live reads and its writes to pods, every binding,
// and every write to a node or Lease.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  - level: RequestResponse
    verbs: [create, update, patch]
    resources: [{resources: [nodes, nodes/status, pods/binding]}, {group: coordination.k8s.io, resources: [leases]}]
  - level: RequestResponse
    users: ["` + deschedulerUser + `"]
    verbs: [get]
    resources: [{resources: [nodes]}, {group: coordination.k8s.io, resources: [leases]}]
  - level: Request
    users: ["` + deschedulerUser + `"]
    verbs: [list, create, update, patch, delete, deletecollection]
    resources: [{resources: [nodes, pods, "pods/*"]}]
`

// auditFlags returns the flags that make the API server write its audit log to a directory.
func auditFlags(dir string) ([]string, error) {
	policy := filepath.Join(dir, "audit-policy.yaml")
	return []string{
		"--audit-policy-file=" + policy,
		"--audit-log-path=" + filepath.Join(dir, auditFile),
		"--audit-log-maxsize=1000000", // In megabytes. The log must stay in one file.
	}, os.WriteFile(policy, []byte(auditPolicy), 0o600)
}

// request is a line of the audit log.
type request struct {
	auditv1.Event
	line int
}

func (r *request) received() time.Time  { return r.RequestReceivedTimestamp.Time }
func (r *request) completed() time.Time { return r.StageTimestamp.Time }
func (r *request) isWrite() bool        { return r.Verb != "get" && r.Verb != "list" }
func (r *request) succeeded() bool      { return r.ResponseStatus.Code < http.StatusMultipleChoices }

// refused reports whether a write is known to have had no effect.
func (r *request) refused() bool {
	return !r.succeeded() && r.ResponseStatus.Code < http.StatusInternalServerError
}

func (r *request) String() string {
	path, _, _ := strings.Cut(r.RequestURI, "?")
	return fmt.Sprintf("%s:%d  received %s, completed %s: %s %s: %d",
		auditFile, r.line, clock(r.received()), clock(r.completed()), r.Verb, path, r.ResponseStatus.Code)
}

// body has the fields by which a patch, a deletion, an eviction or a binding names its pod.
type body struct {
	metav1.DeleteOptions
	Metadata metav1.ObjectMeta    `json:"metadata"`
	Eviction metav1.DeleteOptions `json:"deleteOptions"`
}

// body is empty if the request has none that can be read, and so names no pod.
func (r *request) body() (b body) {
	if r.RequestObject == nil || json.Unmarshal(r.RequestObject.Raw, &b) != nil {
		return body{}
	}
	return b
}

// preconditions returns the UID and the resource version that a write is bound to.
func (r *request) preconditions() metav1.Preconditions {
	switch b := r.body(); {
	case b.Preconditions != nil:
		return *b.Preconditions
	case b.Eviction.Preconditions != nil:
		return *b.Eviction.Preconditions
	case r.ObjectRef.Subresource == "eviction": // The API server ignores an Eviction's own UID.
		return metav1.Preconditions{}
	default:
		return metav1.Preconditions{UID: &b.Metadata.UID, ResourceVersion: &b.Metadata.ResourceVersion}
	}
}

// isEviction includes a deletion that leaves the pod its grace period, as on a node that was fenced by hand.
func (r *request) isEviction() bool {
	return r.ObjectRef.Subresource == "eviction" || r.Verb == "delete" && r.body().GracePeriodSeconds == nil
}

func clock(t time.Time) string { return t.Local().Format("15:04:05.000") }
