package intake

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/oci/imports"
	"github.com/triplane-run/triplane/internal/oci/reference"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/finder"
)

// How long an executor may take to answer about its cache. Dropping images means deleting many files.
const (
	cachePatience = 10 * time.Second
	prunePatience = 5 * time.Minute
)

func (s *Service) listImages(w http.ResponseWriter, r *http.Request) (err error) {
	ctx, tenant := r.Context(), callerOf(r).Tenant
	var all events.Images
	if all.Imported, err = imports.Of(ctx, s.bus, tenant); err != nil {
		return err
	}
	if all.Caches, err = s.askCaches(ctx, work.ImageRequest{Tenant: tenant}, cachePatience); err != nil {
		return err
	}
	return writeJSON(w, all)
}

func (s *Service) pruneImages(w http.ResponseWriter, r *http.Request) error {
	how, err := readJSON[events.PruneRequest](w, r, maxRequest)
	if err != nil {
		return err
	}
	request := work.ImageRequest{Tenant: callerOf(r).Tenant, Prune: &work.Prune{}}
	if how.AllTenants {
		if err := s.permit(callerOf(r), Operator); err != nil {
			return err
		}
		request.Tenant = ""
	}
	if how.UnusedFor > 0 {
		request.Prune.Before = time.Now().Add(-time.Duration(how.UnusedFor))
	}
	dropped, err := s.askCaches(r.Context(), request, prunePatience)
	if err != nil {
		return err
	}
	return writeJSON(w, dropped)
}

// askCaches puts one request to every executor at once.
func (s *Service) askCaches(ctx context.Context, request work.ImageRequest, patience time.Duration) ([]events.Cache, error) {
	executors, err := fleet.Live(ctx, s.bus)
	caches := make([]events.Cache, len(executors))
	var asking sync.WaitGroup
	for i, e := range executors {
		asking.Go(func() {
			answer := s.askCache(ctx, e, request, patience)
			caches[i] = events.Cache{Executor: e.Host, Images: append([]events.CachedImage{}, answer.Images...), Problem: cmp.Or(answer.Failure, &events.Failure{}).Message}
		})
	}
	asking.Wait()
	slices.SortFunc(caches, func(a, b events.Cache) int { return strings.Compare(a.Executor, b.Executor) })
	return caches, err
}

func (s *Service) askCache(ctx context.Context, e fleet.Lease, request work.ImageRequest, patience time.Duration) work.ImageAnswer {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answer, err := bus.Call[work.ImageAnswer](ctx, s.bus, work.ImagesSubject(e.Executor), request)
	if err != nil {
		answer.Failure = &events.Failure{Reason: events.ReasonImageUnavailable, Message: "the executor did not answer"}
	}
	return answer
}

func (s *Service) pullImage(w http.ResponseWriter, r *http.Request) error {
	request, err := readJSON[events.PullRequest](w, r, maxRequest)
	if err != nil {
		return err
	}
	tenant := callerOf(r).Tenant
	image, executors, err := s.planPull(r.Context(), tenant, request)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	w.Header().Set("Content-Type", "application/x-ndjson")
	var writing sync.Mutex
	var pulls sync.WaitGroup
	out := json.NewEncoder(flushing{w})
	for _, e := range executors {
		pulls.Go(func() {
			for more := true; more && ctx.Err() == nil; {
				answer := s.askCache(ctx, e, work.ImageRequest{Tenant: tenant, Pull: &image}, cachePatience)
				news := events.Pulling{Executor: e.Host, Progress: answer.Pull, Failure: answer.Failure}
				if more = answer.Pull != nil; len(answer.Images) > 0 {
					news.Cached = &answer.Images[0]
				}
				writing.Lock()
				if err := out.Encode(news); err != nil {
					cancel(err)
				}
				writing.Unlock()
			}
		})
	}
	pulls.Wait()
	return context.Cause(ctx)
}

// planPull holds a pull to the ceiling that a job would have, and returns the executors that such a job could get.
func (s *Service) planPull(ctx context.Context, tenant string, request events.PullRequest) (events.Image, []fleet.Lease, error) {
	name, err := imageName(request.Reference)
	if err != nil {
		return events.Image{}, nil, err
	}
	most, err := s.Config.Ceiling(tenant, request.DataClass)
	var regions []string
	if most != nil {
		err, regions = most.JudgeImage(request.Reference, s.Config.Images.Default), ceiling.Bounded(most.Regions)
	}
	if err == nil && request.Pool != "" {
		if _, unknown := s.Config.PoolName(request.Pool); unknown != nil {
			err = events.Refuse(events.Invalid, "%v", unknown)
		}
	}
	if err != nil {
		return events.Image{}, nil, err
	}
	found, err := s.finder.Find(ctx, finder.Query{Tenant: tenant, Ceiling: most, Name: name})
	if err != nil {
		return events.Image{}, nil, finder.Refusal("", request.Reference, err)
	}
	executors, err := fleet.Live(ctx, s.bus)
	executors = slices.DeleteFunc(executors, func(e fleet.Lease) bool {
		starts := func(p fleet.Profile) bool {
			return p.Has(events.FeatureOCIImages) && slices.Contains(found.Platforms, p.Platform())
		}
		return e.Pool != cmp.Or(request.Pool, e.Pool) || regions != nil && !slices.Contains(regions, e.Region) || !slices.ContainsFunc(e.Drivers, starts)
	})
	if err == nil && len(executors) == 0 {
		err = events.Refuse(events.Conflict, "the image %s is built for %s, and no executor that could start it is running: see `triplane executors`",
			request.Reference, strings.Join(found.Platforms, ", "))
	}
	return found.Image, executors, err
}

// imageName reads the name in a request that is about an image.
func imageName(text string) (reference.Reference, error) {
	if text == contract.HostImage {
		return reference.Reference{}, events.Refuse(events.Invalid, "host is each executor's own system folders, and no name of an OCI image")
	}
	name, err := reference.Parse(text)
	if err != nil {
		return name, events.Refuse(events.Invalid, "%v", err)
	}
	return name, nil
}
