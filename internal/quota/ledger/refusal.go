package ledger

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"

	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// maxOwnersInMessage is how many reservations a refusal's message names.
const maxOwnersInMessage = 3

const (
	unschedulableNote = "the rest is for other pods that, like this one, fit no node"
	messageSeparator  = ". "
)

// changingParts matches what changes in a message as other pods come and go.
var changingParts = regexp.MustCompile(` used \S+ discounted \S+|; ` + unschedulableNote)

// Refusal is one quota's reason to keep a pod waiting. It is never modified.
type Refusal struct {
	Quota string

	owner types.UID
	// gang is the name of the PodGroup if requested is for the pod's whole gang.
	gang      string
	requested corev1.ResourceList
	exceeded  []corev1.ResourceName
	// never is set if the request alone exceeds the limit.
	never bool
	// forUnschedulable is set if the pod would fit, were it not for the unschedulable pods.
	forUnschedulable bool
	// omissions names the limited resources that the pod does not state.
	omissions error
	sums      *sumsSnapshot
}

// sumsSnapshot are a quota's sums at the time of a refusal.
type sumsSnapshot struct {
	quota            *v1alpha1.SchedulingQuota
	used, discounted corev1.ResourceList
	reservations     []v1alpha1.Reservation
}

// Message says which quota keeps the pod waiting, and why.
func (r Refusal) Message() string {
	if r.omissions != nil {
		return fmt.Sprintf("SchedulingQuota %s limits what the pod leaves out: %v", r.Quota, r.omissions)
	}
	var parts []string
	for _, name := range r.exceeded {
		sums := fmt.Sprintf(" used %s, discounted %s,", format(r.sums.used, name), format(r.sums.discounted, name))
		if r.never {
			sums = ""
		}
		parts = append(parts, fmt.Sprintf("%s requested %s,%s limit %s", name, format(r.requested, name), sums, format(r.sums.quota.Spec.Hard, name)))
	}
	blocking := r.blockingReservations()
	named := firstNamed(blocking, maxOwnersInMessage)
	for _, reservation := range named {
		reservation.Reserved = quotav1.Mask(reservation.Reserved, r.exceeded)
		parts = append(parts, DescribeReservation(reservation))
	}
	if more := len(blocking) - len(named); more > 0 {
		parts = append(parts, fmt.Sprintf("room is reserved for %d more", more))
	}
	if r.forUnschedulable {
		parts = append(parts, unschedulableNote)
	}
	return r.headline() + ": " + strings.Join(parts, "; ")
}

func (r Refusal) headline() string {
	switch {
	case r.never && r.gang != "":
		return fmt.Sprintf("PodGroup %s can never fit SchedulingQuota %s", r.gang, r.Quota)
	case r.never:
		return fmt.Sprintf("The pod can never fit SchedulingQuota %s", r.Quota)
	case r.gang != "":
		return fmt.Sprintf("SchedulingQuota %s is full for PodGroup %s", r.Quota, r.gang)
	}
	return fmt.Sprintf("SchedulingQuota %s is full", r.Quota)
}

// blockingReservations returns the other owners' reservations of the resources that the pod lacks.
func (r Refusal) blockingReservations() (found []v1alpha1.Reservation) {
	if r.isPermanent() {
		return nil
	}
	for _, reservation := range r.sums.reservations {
		keeps := func(name corev1.ResourceName) bool { _, kept := reservation.Reserved[name]; return kept }
		if reservation.Owner.UID != r.owner && slices.ContainsFunc(r.exceeded, keeps) {
			found = append(found, reservation)
		}
	}
	return found
}

// isPermanent reports whether only a change to the quota or the pod can end a refusal.
func (r Refusal) isPermanent() bool { return r.never || r.omissions != nil }

// SameCauses reports whether a message that was written for some refusals still describes
// a pod's current ones. One quota that is still full is enough, as others may fill and empty often.
func SameCauses(current, written []Refusal) bool {
	among := func(refusals []Refusal) func(Refusal) bool {
		return func(r Refusal) bool {
			return slices.ContainsFunc(refusals, func(other Refusal) bool { return sameCause(r, other) })
		}
	}
	return mentionsEnough(current, among(written)) && mentionsEnough(written, among(current))
}

// MessageIsCurrent is SameCauses for a message whose refusals are not known, such as an earlier leader's.
func MessageIsCurrent(current []Refusal, message string) bool {
	written := strings.Split(changingParts.ReplaceAllString(message, ""), messageSeparator)
	return mentionsEnough(current, func(r Refusal) bool { return slices.Contains(written, changingParts.ReplaceAllString(r.Message(), "")) })
}

// mentionsEnough reports whether at least one refusal is mentioned, and every permanent one.
func mentionsEnough(refusals []Refusal, mentioned func(Refusal) bool) bool {
	return slices.ContainsFunc(refusals, mentioned) && !slices.ContainsFunc(refusals, func(r Refusal) bool { return r.isPermanent() && !mentioned(r) })
}

// sameCause reports whether two refusals of one pod differ only in sums that
// change as other pods come and go. A message is not rewritten for those.
func sameCause(a, b Refusal) bool {
	if a.sums == b.sums && a.gang == b.gang && slices.Equal(a.exceeded, b.exceeded) {
		return true
	}
	sameReservation := func(a, b v1alpha1.Reservation) bool { return a.Owner == b.Owner && a.Until.Equal(&b.Until) }
	lacksBoth := func(name corev1.ResourceName) bool { return slices.Contains(b.exceeded, name) }
	return a.Quota == b.Quota && a.sums.quota.UID == b.sums.quota.UID && a.sums.quota.Generation == b.sums.quota.Generation &&
		a.never == b.never && a.gang == b.gang && (a.omissions != nil) == (b.omissions != nil) &&
		(a.omissions != nil || slices.ContainsFunc(a.exceeded, lacksBoth)) &&
		slices.EqualFunc(a.blockingReservations(), b.blockingReservations(), sameReservation)
}

// DescribeReservation says what is kept, for whom, and until when.
func DescribeReservation(r v1alpha1.Reservation) string {
	owner := text.Clean(text.Shorten(r.Owner.Kind, 63) + " " + text.Shorten(r.Owner.Name, 253))
	return fmt.Sprintf("%s reserved for %s until %s", formatAll(r.Reserved), owner, r.Until.UTC().Format(time.RFC3339))
}

// Message joins the messages of a pod's refusals.
func Message(refusals []Refusal) string {
	messages := make([]string, len(refusals))
	for i, refusal := range refusals {
		messages[i] = refusal.Message()
	}
	return strings.Join(messages, messageSeparator)
}
