package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// The files of a record.
const (
	auditFile    = "audit.log"
	versionsFile = "versions.jsonl"
	notesFile    = "notes.json"
)

// notes are what the soak knows and the API server does not.
type notes struct {
	Started, Ended time.Time
	// Ran has when each exclusive pod really ran.
	Ran map[types.UID][]stretch
	// LeftUnbound is how many pods the frozen leaders had yet to bind.
	LeftUnbound int
	// Dropped has when nothing answered at each address.
	Dropped map[string][]stretch
	// Terms are those of the leading deschedulers. Away is when none led, or the leader was paused.
	Terms []term
	Away  []stretch
}

// record is all that a run is judged by. Versions are in the order in which they
// were stored, and requests in that in which they were received.
type record struct {
	notes
	allPods       timeline
	pods          map[types.UID]timeline
	nodes, leases map[string]timeline
	// elections are the versions of the schedulers' Lease, and renewals those of the nodes' Leases.
	elections, renewals timeline

	// These are the descheduler's requests. Its reads are by the name of their node.
	podWrites, nodeLists  []*request
	nodeReads, leaseReads map[string][]read
	// bindings has the last attempt for each pod that can have taken effect.
	bindings map[types.UID]*request
}

// read is a live read and its answer.
type read struct {
	*request
	answer *version
}

func (r read) String() string { return r.request.String() + ", " + r.answer.describe() }

func readRecord(dir string) (*record, error) {
	requests, auditErr := readLines(filepath.Join(dir, auditFile), func(r *request, line int) { r.line = line })
	versions, versionsErr := readLines(filepath.Join(dir, versionsFile), func(v *version, line int) { v.line = line })
	data, notesErr := os.ReadFile(filepath.Join(dir, notesFile))
	if err := errors.Join(auditErr, versionsErr, notesErr); err != nil {
		return nil, err
	}
	var n notes
	if err := json.Unmarshal(data, &n); err != nil {
		return nil, fmt.Errorf("reading %s: %w", notesFile, err)
	}
	return newRecord(n, requests, versions)
}

// readLines leaves out a last line that is cut short, as its writer may have been killed.
func readLines[T request | version](path string, number func(*T, int)) ([]*T, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	var lines []*T
	for decoder := json.NewDecoder(file); ; {
		line := new(T)
		err := decoder.Decode(line)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return lines, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, len(lines)+1, err)
		}
		lines = append(lines, line)
		number(line, len(lines))
	}
}

func newRecord(n notes, requests []*request, versions timeline) (*record, error) {
	r := &record{
		notes: n, pods: map[types.UID]timeline{}, nodes: map[string]timeline{}, leases: map[string]timeline{},
		nodeReads: map[string][]read{}, leaseReads: map[string][]read{}, bindings: map[types.UID]*request{},
	}
	slices.SortStableFunc(requests, func(a, b *request) int { return a.received().Compare(b.received()) })
	writes := map[uint64]*request{}
	for _, request := range requests {
		if err := r.addRequest(request, writes); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", auditFile, request.line, err)
		}
	}
	slices.SortFunc(versions, func(a, b *version) int { return cmp.Compare(a.revision(), b.revision()) })
	date(versions, writes, n.Ended)
	for _, v := range versions {
		r.addVersion(v)
	}
	return r, nil
}

// addRequest also notes in writes which request made each revision of a node or Lease.
func (r *record) addRequest(request *request, writes map[uint64]*request) error {
	target, answer := request.ObjectRef, &version{}
	switch {
	case target.Subresource == "binding":
		uid := ptr.Deref(request.preconditions().UID, "")
		if earlier := r.bindings[uid]; !request.refused() && (earlier == nil || !earlier.succeeded()) {
			r.bindings[uid] = request
		}
	case target.Resource == "pods":
		// A write that was turned away before it was read has no body in the log.
		if request.isWrite() && (request.RequestObject != nil || request.succeeded()) && request.received().Before(r.Ended) {
			r.podWrites = append(r.podWrites, request)
		}
	case !request.succeeded():
	case request.Verb == "list":
		r.nodeLists = append(r.nodeLists, request)
	case request.ResponseObject != nil:
		var err error
		reads := r.nodeReads
		if target.Resource == "nodes" {
			err = json.Unmarshal(request.ResponseObject.Raw, &answer.Node)
		} else {
			reads, err = r.leaseReads, json.Unmarshal(request.ResponseObject.Raw, &answer.Lease)
		}
		if err != nil {
			return err
		}
		if !request.isWrite() {
			reads[target.Name] = append(reads[target.Name], read{request, answer})
		} else if writes[answer.revision()] == nil { // A later write with the same answer changed nothing.
			writes[answer.revision()] = request
		}
	}
	return nil
}

// date bounds when each version was stored: after every write of its own or a lower revision was
// received, and before every write of its own or a higher one was completed. So the ten
// renewals of Leases in a second also date the pods' versions.
func date(versions timeline, writes map[uint64]*request, end time.Time) {
	var earliest time.Time
	for _, v := range versions {
		if v.write = writes[v.revision()]; v.write != nil && v.write.received().After(earliest) {
			earliest = v.write.received()
		}
		v.earliest = earliest
	}
	latest := end
	for _, v := range slices.Backward(versions) {
		if v.write != nil && v.write.completed().Before(latest) {
			latest = v.write.completed()
		}
		v.latest = latest
	}
}

func (r *record) addVersion(v *version) {
	switch name := v.object().GetName(); {
	case v.Pod != nil:
		r.allPods, r.pods[v.Pod.UID] = append(r.allPods, v), append(r.pods[v.Pod.UID], v)
	case v.Node != nil:
		r.nodes[name] = append(r.nodes[name], v)
	case v.Lease.Namespace == corev1.NamespaceNodeLease:
		r.renewals, r.leases[name] = append(r.renewals, v), append(r.leases[name], v)
	case name == schedulerName:
		r.elections = append(r.elections, v)
	}
}

// takeover is a time in which no scheduler was at work: from the last renewal of one leader to the first of the next.
type takeover struct{ last, first *version }

func (r *record) takeovers() []takeover {
	var all []takeover
	for i := 1; i < len(r.elections); i++ {
		if last, first := r.elections[i-1], r.elections[i]; !ptr.Equal(last.Lease.Spec.HolderIdentity, first.Lease.Spec.HolderIdentity) {
			all = append(all, takeover{last, first})
		}
	}
	return all
}
