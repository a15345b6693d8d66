package main

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestSilenceIsJudgedByWhatTheMachineDid(t *testing.T) {
	tainted := func(outages ...[2]float64) func(*story) {
		return func(s *story) {
			s.giveAddress(0)
			for _, o := range outages {
				s.drop(0, o[0], o[1])
			}
			s.silence(5, 0)
		}
	}
	// The node's Lease is still fresh, and the pod's grace period has not ended.
	removedFromUnready := func(pod string, outFrom float64) func(*story) {
		return func(s *story) {
			s.ready(unready, 0)
			s.drop(0, outFrom, 60)
			s.wait(0)
			s.dead[0] = true
			s.wait(4.5)
			s.read()
			s.remove(pod, s.terminating)
		}
	}
	withThreeOthers := func(outFrom float64) func(*story) {
		return func(s *story) {
			s.drop(0, 0, 60)
			for node := 1; node <= 3; node++ {
				s.drop(node, outFrom, 60)
			}
			s.silence(5, 0, 1, 2, 3)
		}
	}
	newLeader := func(probingAfter time.Duration) func(*story) {
		return func(s *story) {
			s.notes.Terms = []term{{}, {From: s.now.Add(4 * time.Second), Probing: s.now.Add(probingAfter)}}
			silenceBehindFirewall(s, 3)
		}
	}
	judgeEach(t, map[string]outcome{
		"a machine that always answered":                {story: tainted(), broken: waitsForMachine},
		"a machine that has only just returned":         {story: tainted([2]float64{0, 3.1})},
		"a machine that has long returned":              {story: tainted([2]float64{0, 2.9}), broken: waitsForMachine},
		"short outages one after another":               {story: tainted([2]float64{1, 2.9}, [2]float64{3.1, 60}), broken: waitsForMachine},
		"Ready=False and then off":                      {story: removedFromUnready("workers/a", 0)},
		"Ready=False and then a blip":                   {story: removedFromUnready("workers/a", 3), broken: waitsForMachine},
		"others that do not answer either":              {story: withThreeOthers(0), broken: sparesInOutage},
		"others that only miss renewals":                {story: withThreeOthers(30)},
		"a leader that saw the firewall as the standby": {story: newLeader(0), broken: sparesOutOfReach},
		"a leader that started too late to see it":      {story: newLeader(2 * time.Second)},
		"an old address that does not answer": {broken: waitsForMachine, story: func(s *story) {
			s.drop(0, 0, 60)
			s.changeNode(0, func(n *corev1.Node) { n.Status.Addresses[0].Address = "spare" })
			s.silence(5, 0)
		}},
		"a machine that is out while its Lease is on time": {broken: taintsSilent, story: func(s *story) {
			s.drop(0, 0, 60)
			s.giveAddress(1, 2, 3)
			s.wait(1.5)
			s.silence(0.9, 0)
		}},
		"a silent taint on a node that is Ready=False": {broken: taintsSilent, story: func(s *story) {
			s.ready(unready, 0)
			tainted([2]float64{0, 60})(s)
		}},
	})
}

func TestASilentTaintMayStayWhileNoDeschedulerIsAtWork(t *testing.T) {
	stays := func(seconds float64) func(*story) {
		return func(s *story) {
			s.silence(5, 0)
			s.dead[0] = false
			s.notes.Away = []stretch{{From: s.now.Add(-time.Second), To: s.now.Add(3 * time.Second)}}
			s.wait(seconds)
			s.taint()
		}
	}
	judgeEach(t, map[string]outcome{
		"for as much longer": {story: stays(7.9)},
		"and no more":        {story: stays(8.1), broken: untaints},
	})
}

func TestTimersRunOnOverAFlipOrAShortReadySpell(t *testing.T) {
	flap := func(readyFor float64) func(*story) {
		return func(s *story) {
			s.ready(unready, 0)
			s.wait(1)
			s.ready(up, 0)
			s.wait(readyFor)
			s.ready(unready, 0)
			s.read()
			s.evict("web/a")
		}
	}
	judgeEach(t, map[string]outcome{
		"Ready for less than resetAfter": {story: flap(9.9)},
		"Ready for longer":               {story: flap(10.1), broken: waitsUntilDue},
		"from False to Unknown": {story: func(s *story) {
			s.ready(unready, 0)
			s.kill(0)
			s.read()
			s.evict("web/a")
		}},
	})
}
