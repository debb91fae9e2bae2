#pragma once

#include "core/model/grant.h"

namespace runslot {

// Lines of words rather than JSON: every call reads this file, at any number of containers.
[[nodiscard]] std::string formatNodeState(const NodeState& state);
// Nothing if the text is damaged.
[[nodiscard]] std::optional<NodeState> parseNodeState(std::string_view text);

// One part of the file, without parsing the rest.
[[nodiscard]] std::optional<Grant> findGrant(std::string_view text, std::string_view run);
[[nodiscard]] std::optional<NodeState> parseNodeHeader(std::string_view text);

}  // namespace runslot
