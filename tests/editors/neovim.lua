-- Opens the file named on the command line, applies one kind of code action, saves, and prints what was reported.
local configuration, file, kind = unpack(arg)

local function wait_until(description, condition)
  assert(vim.wait(90000, condition), 'Timed out waiting for ' .. description)
end

dofile(configuration)
vim.cmd.edit(file)
wait_until('diagnostics', function() return #vim.diagnostic.get(0) > 0 end)
local reported = vim.diagnostic.get(0)

vim.api.nvim_win_set_cursor(0, { reported[1].lnum + 1, reported[1].col })
vim.ui.select = function(actions, _, choose) choose(actions[1]) end
vim.lsp.buf.code_action({ context = { only = { kind } }, apply = true })
wait_until('the edit', function() return vim.bo.modified end)
wait_until('the diagnostics to clear', function() return #vim.diagnostic.get(0) == 0 end)
vim.cmd('silent write')

io.stdout:write(vim.json.encode(reported))
