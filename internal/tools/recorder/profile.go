package recorder

import (
	"fmt"

	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/tools/profile"
)

// startProfile starts one profiler for the report and the timeline, if either is wanted.
func (r *Recorder) startProfile(process Process) {
	dir := process.Getenv(settings.ProfileDir)
	if dir != "" {
		r.profileFolder = openFolder(dir)
	}
	if process.Timeline != "" {
		if timeline, err := profile.JoinTimeline(process.Timeline, process.Getenv(settings.TimelineTicket)); err != nil {
			r.warn(fmt.Errorf("LIBOMPTARGET_PROFILE is ignored: %w", err))
		} else {
			r.timeline = timeline
		}
	}
	if dir != "" || r.timeline != nil {
		r.profiler = profile.New(profile.Options{
			Began: profile.ProcessStart(), FindsWaste: dir != "", IsExact: process.Getenv(settings.ExactProfile) != "", Timeline: r.timeline,
		})
		r.Observers = append(r.Observers, r.profiler)
	}
}
