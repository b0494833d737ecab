local GPU_FIELDS = {"tres_per_job", "tres_per_node", "tres_per_task", "tres_per_socket"}

local function reject_job(reason)
  slurm.log_user("%s", reason)
  return slurm.ERROR
end

-- Returns the requested GPU type, "" for any, or nil for a CPU job. Removes a class from the request,
-- since profiles do not list its members.
local function extract_gpu_type(job)
  for _, field in ipairs(GPU_FIELDS) do
    local before, request, after = (job[field] or ""):match("^(.-gres[:/]gpu)%f[^%w_-]([^,]*)(.*)$")
    if request then
      local gpu_type = request:gsub("[:=]%d+$", ""):sub(2)
      if site.classes[gpu_type] then
        job[field] = before .. request:sub(#gpu_type + 2) .. after
      end
      return gpu_type
    end
  end
end

local function has_all_features(features, constraint)
  local present = {}
  for word in features:gmatch("[^&|,()]+") do present[word] = true end
  for word in constraint:gmatch("[^&|,()]+") do
    if not present[word] then return false end
  end
  return true
end

-- Returns the partitions whose constraint is in features, or else those with no constraint.
local function select_partitions(features, gpu)
  local matched, unconstrained = {}, {}
  for _, partition in ipairs(site.partitions) do
    if partition.gpu == gpu and has_all_features(features, partition.constraint) then
      table.insert(partition.constraint == "" and unconstrained or matched, partition.name)
    end
  end
  return table.concat(#matched > 0 and matched or unconstrained, ",")
end

function slurm_job_submit(job)
  local gpu_type = extract_gpu_type(job)
  if site.type_required and gpu_type == "" then
    return reject_job("this site requires a GPU type in each request")
  elseif site.rejects_mem and job.min_mem_per_node then
    return reject_job("this site does not accept --mem")
  elseif site.rejects_mem_per_cpu and job.min_mem_per_cpu then
    return reject_job("this site does not accept --mem-per-cpu")
  end
  local partitions = select_partitions(job.features or "", gpu_type ~= nil)
  if not job.partition and partitions ~= "" then
    job.partition = partitions
  end
  return slurm.SUCCESS
end
