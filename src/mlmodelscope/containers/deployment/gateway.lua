-- The two things that HAProxy's own rules cannot do.

-- Reads one protobuf string field with the given tag. Returns its text and where the next field starts.
local function read_field(message, at, tag)
  if message:byte(at) ~= tag then return nil, at end
  local length, start = message:byte(at + 1) or 0, at + 2
  if length >= 128 then length, start = length - 128 + 128 * (message:byte(start) or 0), start + 1 end
  return message:sub(start, start + length - 1), start + length
end

-- Each call of protocol v2 that names a model does so in its first two fields. HAProxy's own reader wants
-- the whole message, which may be larger than a buffer. `txn.head` holds the start, in hexadecimal.
core.register_action("read_grpc_model", { "http-req" }, function(txn)
  local message = (txn:get_var("txn.head") or ""):gsub("..", function(hex) return string.char(tonumber(hex, 16)) end)
  local is_compressed = message:byte(1) ~= 0
  if is_compressed then return end
  local name, at = read_field(message, 6, 0x0A)
  local version = read_field(message, at, 0x12)
  if name then txn:set_var("txn.named", name .. (version and version ~= "" and "@" .. version or "")) end
end)

-- Holds a request while its model has no replica, as for a moment after a reload or when the only one is
-- being replaced. A probe waits only briefly.
core.register_action("await_replica", { "http-req" }, function(txn, backend)
  for _ = 1, txn:get_var("txn.trusted") and 300 or 6 do
    if txn.f:nbsrv(backend) > 0 then return end
    core.msleep(50)
  end
end, 1)
