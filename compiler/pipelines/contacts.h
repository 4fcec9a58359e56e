// Post-processing of a model's output `contact`: the probability that two residues are in contact.
#pragma once

#include "compiler/host/batch.h"

namespace diecast {

// The index of that output, if it exists with shape [batch, residues, residues].
std::optional<std::size_t> find_contact_output(const Compilation& compilation);
// The same, but rejects a model without it. `requester` names the feature that needs it.
std::size_t require_contacts(const Compilation& compilation, std::string_view feature_name);

// For a pairwise output, the rows in the first chain and the columns after it. Other outputs are unchanged.
HostTensor slice_between_chains(const HostTensor& output, std::int64_t first_chain);

struct Contact {
  float probability;
  int first_residue, second_residue;  // 1-based, relative to each residue's chain
};

Contact find_strongest_contact(const HostTensor& between);

// Formats a TSV table, in descending order of probability.
std::string get_ranking(std::vector<std::pair<std::string, Contact>> by_alignment);

// From white to dark blue, with a red line between the chains.
void draw_contacts(const std::filesystem::path& png, const HostTensor& contacts,
                   std::span<const std::int64_t> chains);

}  // namespace diecast
