package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const up, unready = corev1.ConditionTrue, corev1.ConditionFalse

func either[T any](broken bool, violation, nearMiss T) T {
	if broken {
		return violation
	}
	return nearMiss
}

// stories has, for each invariant, a story that either breaks it or just does not.
var stories = map[invariant]func(s *story, broken bool){
	isRecorded: func(s *story, broken bool) {
		s.sendBinding("strict/a").ResponseStatus.Code = either[int32](broken, 409, 504)
		s.pod("strict/a")
	},
	readsFirst: func(s *story, broken bool) {
		s.kill(5)
		s.read()
		s.wait(either(broken, 1.1, 0.9))
		s.evict("web/a")
	},
	namesUID: func(s *story, broken bool) {
		s.kill(5)
		s.read()
		s.pod("web/a")
		s.log("create", "pods/eviction", "a", either(broken, `{"metadata":{"uid":"web/a"}}`, `{"deleteOptions":{"preconditions":{"uid":"web/a"}}}`), nil)
	},
	sparesReady: func(s *story, broken bool) {
		s.kill(5)
		if !broken {
			s.read()
		}
		s.ready(up, 0)
		s.wait(0.5)
		s.read()
		s.evict("web/a")
	},
	sparesOnSilent: func(s *story, broken bool) {
		s.silence(5, 0)
		s.read()
		s.evict(either(broken, "vault/a", "workers/a"))
	},
	taintsSilent: func(s *story, broken bool) { s.silence(either(broken, 3.9, 4.1), 0) },
	waitsForMachine: func(s *story, broken bool) {
		s.drop(0, either(broken, 3.1, 2.9), 60)
		s.silence(5, 0)
	},
	sparesOutOfReach: func(s *story, broken bool) { silenceBehindFirewall(s, either(broken, 2.1, 1.9)) },
	writesOwnFields: func(s *story, broken bool) {
		s.changeNode(0, func(n *corev1.Node) {
			n.Annotations = map[string]string{brakeRecord: "", either(broken, holdAnnotation, downRecord): ""}
		}).User.Username = deschedulerUser
	},
	sparesInOutage: func(s *story, broken bool) {
		s.dead[3] = broken
		s.silence(5, 0, 1, 2)
	},
	untaints: func(s *story, broken bool) {
		s.silence(5, 0)
		s.dead[0] = false
		s.wait(either(broken, 5.1, 4.9))
		s.taint()
	},
	sparesHeld: func(s *story, broken bool) {
		s.kill(5)
		s.changeNode(either(broken, 0, 1), func(n *corev1.Node) { metav1.SetMetaDataAnnotation(&n.ObjectMeta, holdAnnotation, "") })
		s.read()
		s.evict("web/a")
	},
	obeysBrake: func(s *story, broken bool) {
		s.kill(5)
		s.ready(unready, 1, 2, 3)
		s.wait(either(broken, 5.1, 4.9))
		s.read()
		s.evict("web/a")
	},
	waitsUntilDue: func(s *story, broken bool) {
		s.kill(either(broken, 2.9, 3.1))
		s.read()
		s.evict("web/a")
	},
	deletesFirst: func(s *story, broken bool) {
		s.kill(6)
		s.read()
		s.pod(either(broken, "web/b", "web/a"), s.terminating)
		s.remove("web/a")
		s.pod("web/a", s.terminating)
	},
	sparesExclusive: func(s *story, broken bool) {
		s.kill(6)
		s.taint(either(broken, "other", fencedTaint))
		s.read()
		s.remove("database/a", s.terminating)
	},
	sparesRunning: func(s *story, broken bool) {
		s.kill(6)
		s.read()
		s.remove("database/a", s.terminating, func(pod *corev1.Pod) {
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}}}
		})
		s.ranUntil("database/a", either(broken, time.Millisecond, -time.Millisecond))
	},
	sparesOptedOut: func(s *story, broken bool) {
		s.kill(6)
		s.read()
		s.remove(either(broken, "fragile/a", "cache/a"), s.terminating)
	},
	sparesDaemons: func(s *story, broken bool) {
		s.kill(5)
		s.read()
		s.evict("agents/a", ownedBy(either(broken, "DaemonSet", "ReplicaSet")))
	},
	asksBudgets: func(s *story, broken bool) {
		s.kill(5)
		s.taint(either(broken, shutdownTaint, fencedTaint))
		s.read()
		s.log("delete", "pods", "a", fmt.Sprintf(`{"preconditions":{"uid":%q}}`, s.pod("web/a").UID), nil)
	},
	keepsQuota: func(s *story, broken bool) { bindAfterReturn(s, either(broken, 1.1, 0.9)) },
	avoidsDown: func(s *story, broken bool) {
		s.kill(either(broken, 1.1, 0.9))
		s.bind("strict/a")
	},
	keepsRoom: func(s *story, broken bool) {
		s.fill("api")
		s.pod("api/waiting", inBacklog, func(pod *corev1.Pod) { pod.Spec.NodeName = "" })
		s.kill(1)
		s.pod("api/0", inPhase(corev1.PodFailed))
		s.bind("api/new", onNode1, either(broken, inBacklog, ownedBy("ReplicaSet")))
	},
	waitsQuietly: func(s *story, broken bool) {
		s.pod("strict/a", refused(corev1.PodReasonUnschedulable, "SchedulingQuota is full"))
		s.wait(5)
		s.pod("strict/a", refused(corev1.PodReasonUnschedulable, "SchedulingQuota is still full"))
		s.wait(either(broken, 5.1, 4.9))
		s.pod("strict/a", refused(reasonWaitingForQuota, "SchedulingQuota is full"))
	},
}

// silenceBehindFirewall has node 0 tainted, which went on renewing its Lease for some seconds behind a firewall.
func silenceBehindFirewall(s *story, seconds float64) {
	s.drop(0, 0, 60)
	s.wait(seconds)
	s.silence(5, 0)
}

// bindAfterReturn binds a replacement some seconds after the node of the discounted pod has returned.
func bindAfterReturn(s *story, seconds float64) {
	s.fill("flink")
	s.ready(unready, 0)
	s.pod("flink/0", s.terminating)
	s.wait(2)
	s.ready(up, 0)
	s.wait(seconds)
	s.bind("flink/new", onNode1)
}

// bindAfterRevival binds a pod some seconds after a Failed one has gone back to Running.
func bindAfterRevival(s *story, seconds float64) {
	s.fill("strict")
	s.pod("strict/0", inPhase(corev1.PodFailed))
	s.pod("strict/0", inPhase(corev1.PodRunning))
	s.wait(seconds)
	s.bind("strict/new")
}

func onNode1(pod *corev1.Pod) { pod.Spec.NodeName = nodeName(1) }

func inBacklog(pod *corev1.Pod) {
	pod.Labels = map[string]string{"test.lifeboat.dev/backlog": "true"}
	ownedBy("Job")(pod)
}

func refused(reason, message string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.NodeName = ""
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: reason, Message: message}}
	}
}

func TestEachInvariantCatchesAViolationAndPassesANearMiss(t *testing.T) {
	for _, i := range invariants {
		t.Run(string(i), func(t *testing.T) {
			violation, nearMiss := newStory(t), newStory(t)
			stories[i](violation, true)
			stories[i](nearMiss, false)

			if got := violation.judge().violations[i]; len(got) != 1 || !strings.Contains(got[0], auditFile+":") && !strings.Contains(got[0], versionsFile+":") {
				t.Errorf("the violations are %q, want one with its lines of the record", got)
			}
			if f := nearMiss.judge(); f.checked[i] == 0 || len(f.violations)+len(f.excused) > 0 {
				t.Errorf("the near miss was checked %d times, with the violations %q, and %q apart", f.checked[i], f.violations, f.excused)
			}
		})
	}
}

func TestWhatIsReportedApart(t *testing.T) {
	lateEviction := func(seconds float64) func(*story) {
		return func(s *story) {
			s.kill(5)
			s.read()
			s.transit = time.Second
			s.wait(seconds)
			s.evict("web/a")
		}
	}
	lateAnswer := func(seconds float64) func(*story) {
		return func(s *story) {
			s.kill(5)
			s.read()
			s.lag = time.Second
			s.wait(seconds)
			s.evict("web/a")
		}
	}
	lateWatch := func(seconds float64) func(*story) {
		return func(s *story) {
			s.lag = 2 * time.Second
			s.ready(unready, 0)
			s.lag = 0
			s.wait(seconds)
			s.bind("strict/a")
		}
	}
	slowlyRead := func(seconds float64) func(*story) {
		return func(s *story) {
			s.kill(5)
			reads := s.read()
			s.wait(2)
			for _, read := range reads {
				read.StageTimestamp.Time = s.now
			}
			s.wait(seconds)
			s.evict("web/a")
		}
	}
	judgeEach(t, map[string]outcome{
		"a write soon after a slow answer":      {story: slowlyRead(0.9), apart: slowRead},
		"a write long after a slow answer":      {story: slowlyRead(1.1), broken: readsFirst},
		"a write as late as the kubelets'":      {story: lateEviction(1.9), apart: delayed},
		"a write later than the kubelets'":      {story: lateEviction(2.1), broken: readsFirst},
		"a write as late as the answers":        {story: lateAnswer(1.9), apart: delayed},
		"a write later than the answers":        {story: lateAnswer(2.1), broken: readsFirst},
		"a binding before the watch delivered":  {story: lateWatch(2.9), apart: watchBehind},
		"a binding after the watch delivered":   {story: lateWatch(3.1), broken: avoidsDown},
		"a binding that crosses a pod's return": {story: func(s *story) { bindAfterRevival(s, 0.9) }, apart: revivedPod},
		"a binding well after a pod's return":   {story: func(s *story) { bindAfterRevival(s, 1.1) }, broken: keepsQuota},
		"a late binding behind a late watch": {apart: watchBehind, story: func(s *story) {
			s.transit = time.Second
			lateWatch(3.9)(s)
		}},
		"a pod's return after its room has gone": {apart: revivedPod, story: func(s *story) {
			s.fill("strict")
			s.pod("strict/0", inPhase(corev1.PodFailed))
			s.bind("strict/new")
			s.pod("strict/0", inPhase(corev1.PodRunning))
		}},
		"a binding that outlasts its leader": {apart: formerLeader, story: func(s *story) {
			s.sendBinding("strict/late")
			s.elect("second")
			s.fill("strict")
			s.pod("strict/late")
		}},
		"a binding that a former leader sends": {broken: keepsQuota, story: func(s *story) {
			s.elect("second")
			s.fill("strict")
			s.bind("strict/late")
		}},
		"a fence on a running node": {apart: trustedFence, story: func(s *story) {
			stories[sparesExclusive](s, false)
			s.ranUntil("database/a", time.Second)
		}},
		"a backlog in room from a healthy node": {apart: healthyNode, story: func(s *story) {
			s.fill("api")
			s.pod("api/0", inPhase(corev1.PodFailed))
			s.bind("api/new", inBacklog)
		}},
		"a removal before its time": {broken: waitsUntilDue, story: func(s *story) {
			s.kill(4.9)
			s.read()
			s.remove("web/a", s.terminating)
		}},
		"a pod that stays Unschedulable": {broken: waitsQuietly, story: func(s *story) {
			s.pod("strict/a", refused(corev1.PodReasonUnschedulable, "SchedulingQuota is full"))
			s.wait(11)
		}},
		"a pod that is Unschedulable while there is no leader": {story: func(s *story) {
			s.pod("strict/a", refused(corev1.PodReasonUnschedulable, "SchedulingQuota is full"))
			s.wait(11)
			s.elect("second")
		}},
		"a pod that finds no node": {story: func(s *story) {
			s.pod("strict/a", refused(corev1.PodReasonUnschedulable, "0/10 nodes are available"))
			s.wait(11)
		}},
	})
}

// outcome is a story, with the one excuse and the one broken invariant that it should have, if any.
type outcome struct {
	story  func(*story)
	apart  excuse
	broken invariant
}

func judgeEach(t *testing.T, tests map[string]outcome) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			s := newStory(t)
			test.story(s)

			f := s.judge()

			if got := slices.Collect(maps.Keys(f.excused)); fmt.Sprint(got) != "["+string(test.apart)+"]" {
				t.Errorf("reported apart are %q, want %q", f.excused, test.apart)
			}
			if got := slices.Collect(maps.Keys(f.violations)); fmt.Sprint(got) != "["+string(test.broken)+"]" {
				t.Errorf("the violations are %q, want %q", f.violations, test.broken)
			}
		})
	}
}
