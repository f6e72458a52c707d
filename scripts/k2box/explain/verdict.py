"""From evidence to findings: which signs count, and which cause is the root."""

from __future__ import annotations

from collections.abc import Sequence

from k2box.explain.report import Finding, Report
from k2box.explain.rulebook import Kind, Rule, load_rulebook
from k2box.explain.scan import Evidence, Hit, UnmatchedException

# An error this many lines before another one was survived, and did not cause it.
_SURVIVED_LINES = 5000
# Ranks that die of an exception may still flush this many lines of progress.
_CASCADE_LINES = 200


def judge(logs: Sequence[Evidence]) -> Report:
    hits = _ranked([hit for log in logs for hit in _valid_hits(log, logs)], logs)
    findings: dict[str, Finding] = {}
    for hit in hits:
        findings.setdefault(hit.rule.id, _finding(hit.rule, hit))
        if other := hit.sign.also:
            findings.setdefault(other, _finding(load_rulebook().rules[other], hit))
    if findings:
        return Report(tuple(findings.values()))
    notes = {
        hit.rule.id: _finding(hit.rule, hit)
        for log in logs
        for hit in log.hits
        if hit.sign.kind is Kind.NOTE
    }
    unmatched = [log.unmatched[0].place for log in logs if log.unmatched]
    first_error = "{0.file}:{0.line}: {0.text}".format(unmatched[0]) if unmatched else ""
    return Report((), tuple(notes.values()), first_error)


def _valid_hits(log: Evidence, logs: Sequence[Evidence]) -> list[Hit]:
    """The hits in one log that the rest of the evidence does not explain away."""
    in_other_logs = [s for other in logs if other is not log for s in other.unmatched]
    failures = {
        hit.rule.id
        for other in logs
        for hit in other.hits
        if hit.sign.kind in (Kind.ERROR, Kind.SYMPTOM)
    }

    def stands(hit: Hit) -> bool:
        kind, at = hit.sign.kind, hit.place.offset
        if kind in (Kind.ERROR, Kind.NOTE):
            return kind is Kind.ERROR
        if kind is Kind.WARNING and failures.intersection(hit.rule.explains):
            return True
        if log.success > max(at, log.failure):
            return False
        if kind is Kind.SYMPTOM:
            earlier = [
                s for s in log.unmatched if s.place.offset < at and not _job_survived(s, hit, log)
            ]
            # If the job went on working after it, a later exception is what ended the job.
            ending = [s for s in log.unmatched if at < log.progress < s.place.offset]
            return not _any_unrelated(earlier + ending + in_other_logs, hit.rule)
        if kind is Kind.HINT and (log.failure < 0 or log.progress > at):
            return False
        later = [s for s in log.unmatched if s.place.offset > at]
        return not _any_unrelated(later + in_other_logs, hit.rule)

    return [hit for hit in log.hits if stands(hit)]


def _job_survived(exception: UnmatchedException, hit: Hit, log: Evidence) -> bool:
    """Whether the job worked on for long between the exception and the hit."""
    far = hit.place.line - exception.place.line > _CASCADE_LINES
    return far and log.progress > exception.place.offset


def _any_unrelated(unmatched: list[UnmatchedException], rule: Rule) -> bool:
    return any(not any(topic in s.words for topic in rule.topics) for s in unmatched)


def _settled(hit: Hit, hits: list[Hit]) -> bool:
    """Whether `hit` has two causes, and another message names just one of them."""
    return bool(hit.sign.also) and any(
        not other.sign.also
        and other.rule.id in (hit.rule.id, hit.sign.also)
        and other.sign.kind <= max(hit.sign.kind, Kind.WARNING)
        for other in hits
    )


def _ranked(hits: list[Hit], logs: Sequence[Evidence]) -> list[Hit]:
    """Root causes only, the likeliest first."""
    hits = [hit for hit in hits if not _settled(hit, hits)]

    def strength(hit: Hit) -> Kind:
        """The strongest kind among the cause's own signs and those that it explains."""
        ids = {hit.rule.id, *(hit.rule.explains if hit.sign.kind <= Kind.WARNING else ())}
        return min(other.sign.kind for other in hits if other.rule.id in ids)

    strongest = min(map(strength, hits), default=None)
    effects = {
        effect
        for hit in hits
        if hit.sign.kind <= Kind.WARNING and not hit.sign.also
        for effect in hit.rule.explains
    }
    roots = [hit for hit in hits if strength(hit) == strongest and hit.rule.id not in effects]

    def order(hit: Hit) -> tuple[bool, Kind, int, int]:
        place = hit.place
        last = max(other.place.line for other in roots if other.place.file == place.file)
        log_number = next(n for n, log in enumerate(logs) if hit in log.hits)
        return last - place.line > _SURVIVED_LINES, hit.sign.kind, log_number, place.offset

    return sorted(roots, key=order)


def _finding(rule: Rule, hit: Hit) -> Finding:
    place = hit.place
    return Finding(
        id=rule.id,
        title=rule.title,
        file=place.file,
        line=place.line,
        text=place.text,
        cause=rule.cause,
        fix=rule.fix,
        check=hit.sign.check,
    )
