package ledger

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulingv1alpha2 "k8s.io/api/scheduling/v1alpha2"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"lifeboat.dev/lifeboat/internal/quota/usage"
)

// gang is a PodGroup, of whose pods none is bound until minCount of them can be.
// Its pods wait for quota together, or the scheduler would try them without end.
type gang struct {
	name     string
	minCount int
	unbound  map[types.UID]*Request
	// placed are the pods that are bound or assumed.
	placed sets.Set[types.UID]
	// needs caches the results of need until the gang changes.
	needs map[*quotaSums]corev1.ResourceList
}

func gangName(pod *corev1.Pod) string {
	if group := pod.Spec.SchedulingGroup; group != nil && group.PodGroupName != nil {
		return *group.PodGroupName
	}
	return ""
}

// SetPodGroup records how many of a group's pods must be bound together.
func (l *Ledger) SetPodGroup(group *schedulingv1alpha2.PodGroup) {
	l.changeGang(group.Namespace, group.Name, func(g *gang) {
		g.minCount = 0
		if group.Spec.SchedulingPolicy.Gang != nil {
			g.minCount = int(group.Spec.SchedulingPolicy.Gang.MinCount)
		}
	})
}

// RemovePodGroup records that a group has been deleted.
func (l *Ledger) RemovePodGroup(group *schedulingv1alpha2.PodGroup) {
	l.changeGang(group.Namespace, group.Name, func(g *gang) { g.minCount = 0 })
}

// setGangMember records whether a pod, if it is in a gang, is yet to be bound.
func (l *Ledger) setGangMember(pod *corev1.Pod, unbound bool) {
	l.changeGang(pod.Namespace, gangName(pod), func(g *gang) {
		if unbound {
			g.unbound[pod.UID] = &Request{Pod: pod}
		} else {
			delete(g.unbound, pod.UID)
		}
	})
}

func (l *Ledger) setGangMemberPlaced(pod *corev1.Pod, placed bool) {
	l.changeGang(pod.Namespace, gangName(pod), func(g *gang) {
		if placed {
			g.placed.Insert(pod.UID)
		} else {
			g.placed.Delete(pod.UID)
		}
	})
}

func (l *Ledger) changeGang(namespace, name string, change func(*gang)) {
	if name == "" {
		return
	}
	gangs := l.namespace(namespace).gangs
	if gangs[name] == nil {
		gangs[name] = &gang{name: name, unbound: map[types.UID]*Request{}, placed: sets.New[types.UID]()}
	}
	g := gangs[name]
	change(g)
	g.needs = map[*quotaSums]corev1.ResourceList{}
	if g.minCount == 0 && len(g.unbound) == 0 && len(g.placed) == 0 {
		delete(gangs, name)
	}
	l.changed.Insert(namespace)
	l.deleteIfEmpty(namespace)
}

// incompleteGang returns a pod's gang if the pod cannot be bound without others of that gang, or else nil.
func (ns *namespace) incompleteGang(pod *corev1.Pod) *gang {
	if g := ns.gangs[gangName(pod)]; g != nil && g.missing() > 1 {
		return g
	}
	return nil
}

func (g *gang) missing() int { return g.minCount - len(g.placed) }

// need returns the least that the gang's missing pods can use of a quota. It is
// exact unless the gang has both pods of several sizes and more than it needs.
func (g *gang) need(s *quotaSums) corev1.ResourceList {
	if need, found := g.needs[s]; found {
		return need
	}
	need := corev1.ResourceList{}
	for _, name := range s.limited {
		var amounts []resource.Quantity
		for uid, member := range g.unbound {
			switch {
			case g.placed.Has(uid):
			case usage.InScope(member.Pod, s.scopes):
				amounts = append(amounts, member.resources()[name])
			default:
				amounts = append(amounts, resource.Quantity{})
			}
		}
		slices.SortFunc(amounts, func(a, b resource.Quantity) int { return a.Cmp(b) })
		var sum resource.Quantity
		for _, amount := range amounts[:min(len(amounts), g.missing())] {
			sum.Add(amount)
		}
		need[name] = sum
	}
	g.needs[s] = need
	return need
}
