package cluster

import (
	"syscall"
	"time"
)

// CPUTime returns the user and system time used so far. Outside Linux it is
// zero until the process has ended.
func (p *Process) CPUTime() time.Duration {
	if p.Exited() {
		return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
	}
	return liveCPUTime(p.PID())
}

// RSS returns the resident memory now, in bytes. It is zero outside Linux.
func (p *Process) RSS() int64 {
	if p.Exited() {
		return 0
	}
	return liveRSS(p.PID())
}

// PeakRSS returns the most resident memory used so far, in bytes. Outside Linux
// it is zero until the process has ended.
//
// Linux starts a child's final account at its parent's peak, so a large
// benchmark would see its own size in every small child. Unless the child grew
// past that, the last reading taken while it ran is used instead.
func (p *Process) PeakRSS() int64 {
	p.sampleRSS()
	if p.Exited() {
		if usage, ok := p.cmd.ProcessState.SysUsage().(*syscall.Rusage); ok && usage.Maxrss*maxRSSUnit > p.parentRSS {
			return usage.Maxrss * maxRSSUnit
		}
	}
	return p.sampledRSS.Load()
}

// sampleMemory reads often at first, to catch the peak of a short run.
func (p *Process) sampleMemory() {
	for start := time.Now(); ; {
		p.sampleRSS()
		select {
		case <-p.done:
			return
		case <-time.After(min(2*time.Millisecond+time.Since(start)/50, time.Second)):
		}
	}
}

func (p *Process) sampleRSS() {
	if p.Exited() {
		return
	}
	if peak := livePeakRSS(p.PID()); peak > 0 {
		p.sampledRSS.Store(peak)
	}
}
