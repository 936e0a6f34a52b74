-- ARGV: submitter, job id. Returns 1 if one of the submitter's submissions still wants the job.
return is_wanted_by(ARGV[1], ARGV[2]) and 1 or 0
